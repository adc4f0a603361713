// The specification's JSON Schema of each revision. No package exports them, but the conformance
// suite has them in its bundle. Its version is pinned, so the way to find them there holds.
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { runInThisContext } from 'node:vm'

const require = createRequire(import.meta.url)
const BUNDLED = ['2025-03-26', '2025-06-18', '2025-11-25', '2026-07-28']
const SCHEMA_LITERAL = /\{\$schema:`[^`]+`,(?:definitions|\$defs):\{Annotations:.*?\}\}\}(?=,\w+=\{\$schema|;const )/gs

function load (revision) {
  const bundle = readFileSync(require.resolve('@modelcontextprotocol/conformance/dist/index.js'), 'utf8')
  const literals = bundle.match(SCHEMA_LITERAL)
  if (literals?.length !== BUNDLED.length) throw new Error('The conformance suite no longer bundles the schemas as it did.')
  const schema = runInThisContext(`(${literals[BUNDLED.indexOf(revision)]})`)
  const section = schema.$defs ? '$defs' : 'definitions'
  const definitions = schema[section]
  // The JSON of two revisions says `integer` here, where their normative TypeScript says `number`.
  for (const bound of Object.values(definitions.NumberSchema?.properties ?? {})) {
    if (bound.type === 'integer') bound.type = 'number'
  }

  const Ajv = require(schema.$defs ? 'ajv/dist/2020' : 'ajv')
  // In JSON Schema `format` is an annotation.
  const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false, inlineRefs: false }).addSchema(schema, 'mcp')
  const byMethod = new Map(Object.keys(definitions)
    .filter((name) => !/^(Client|Server)/.test(name))
    .map((name) => [definitions[name].properties?.method?.const, name])
    .filter(([method]) => method !== undefined))
  return {
    /** The name of the definition of a request or notification. */
    nameOf: (method) => byMethod.get(method),
    /** What is wrong with `value`, by the first of `names` that this revision defines. */
    faultOf (value, ...names) {
      const name = names.find((name) => name in definitions)
      const validate = ajv.getSchema(`mcp#/${section}/${name}`)
      return validate(value) ? undefined : ajv.errorsText(validate.errors, { dataVar: name })
    }
  }
}

const loaded = new Map()

/** The bundle lacks 2024-11-05, so the next revision stands in for it. */
export function schemaOf (revision) {
  const bundled = BUNDLED.includes(revision) ? revision : BUNDLED[0]
  if (!loaded.has(bundled)) loaded.set(bundled, load(bundled))
  return loaded.get(bundled)
}
