// Runs the code that a library has attached to the parts of a schema.

import { isObject, isThenable, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { toJson } from '../protocol/results.js'
import { type NormalizedSchema, validatorsOf } from './ajv.js'
import { CODE_KEYWORD, type Direction, type Parsed, type SchemaCode } from './libraries.js'
import { mapSubschemas, pointerStep, targetOf } from './subschemas.js'
import { mapMembers, Stripper, Walk } from './walk.js'

/** These only test a value, so there is no place for what a conversion would make of it. */
const TESTS = ['if', 'not', 'contains', 'propertyNames', 'contentSchema']

/** A normalized schema whose marks point into a list of code. */
export class MarkedSchema implements NormalizedSchema {
  readonly validators: NormalizedSchema['validators']
  /** What refinements have said of values. Choosing a branch and describing an error ask again. */
  readonly #verdicts = new Map<SchemaCode, Map<unknown, string | undefined>>()

  constructor (readonly root: JsonObject, private readonly code: SchemaCode[]) {
    this.validators = validatorsOf(root, (part, value) => this.#refine(this.codeOf(part), value))
  }

  codeOf (part: JsonObject): SchemaCode {
    return this.code[part[CODE_KEYWORD] as number] ?? {}
  }

  /** Each refinement runs once for a value during `work`, which must not be async. */
  withVerdicts<Result> (work: () => Result): Result {
    try {
      return work()
    } finally {
      if (this.#verdicts.size > 0) this.#verdicts.clear()
    }
  }

  /** Throws if a part has code that would never run. */
  checkPlaces (direction: Direction): void {
    const visit = (part: JsonObject, above: string[], seen: Set<JsonObject>): void => {
      const { parse, decode } = this.codeOf(part)
      // A Standard Schema drops the properties that only the other members of an `allOf` know.
      const barred = parse ? [...TESTS, 'allOf'] : TESTS
      const keyword = (parse ?? decode) && above.find((it) => barred.includes(it))
      if (keyword) throw new Error(`a library's code cannot run inside "${keyword}"`)
      if (parse && direction === 'output' && part !== this.root) {
        throw new Error('a Standard Schema can only be the whole of an output, and not a part')
      }
      if (parse || seen.has(part)) return
      seen.add(part)
      if (part.$ref !== undefined) visit(targetOf(part.$ref, this.root), above, seen)
      mapSubschemas(part, (child, [step = '']) => {
        const isNew = [...TESTS, 'allOf'].includes(step) && !above.includes(step)
        if (isNew) visit(child, [...above, step], new Set())
        else if (step !== '$defs') visit(child, above, seen)
      })
    }
    visit(this.root, [], new Set())
  }

  #refine (code: SchemaCode, value: unknown): string | undefined {
    const verdicts = this.#verdicts.get(code) ?? new Map<unknown, string | undefined>()
    this.#verdicts.set(code, verdicts)
    if (!verdicts.has(value)) verdicts.set(value, code.refine?.(value))
    return verdicts.get(value)
  }
}

/** Where a value stands in the copy, and what the client sent there. */
interface Place { parent: () => object, key: string | number, path: string, sent: unknown }

/** Makes of a valid JSON value what its codecs, transforms and Standard Schemas give. */
export class Decoder extends Walk<MarkedSchema> {
  /** Inner values come first. They run after the walk, which needs the value as it was sent. */
  readonly #steps: Array<() => Promise<string | undefined>> = []

  /** `value` is `sent` with its defaults. */
  async decode (value: unknown, sent: unknown, name: string): Promise<Parsed> {
    const result: JsonObject = {}
    const place = { parent: () => result, key: 'value', path: name, sent }
    result.value = this.#copy(value, [this.schema.root], place)
    for (const step of this.#steps) {
      const problem = await step()
      if (problem !== undefined) return { problem }
    }
    return { value: result.value }
  }

  #copy (value: unknown, schemas: unknown[], { parent, key, path, sent }: Place): unknown {
    const all = this.applying(schemas, value)
    const code = [...new Set(all.map((part) => this.schema.codeOf(part)))].reverse()
    const isOpen = typeof value === 'object' && value !== null && !code.some(({ parse }) => parse)
    const copy: unknown = isOpen && all.length > 0
      ? mapMembers(value, all, (member, declared, name) => this.#copy(member, declared, {
        parent: () => copy as object,
        key: name,
        path: `${path}/${pointerStep(String(name))}`,
        sent: Reflect.get(sent ?? value, name)
      }))
      : value
    for (const { parse, decode } of code.filter((it) => it.parse ?? it.decode)) {
      this.#steps.push(async () => {
        // A Standard Schema fills its own defaults, which may be new for each call.
        const parsed = parse
          ? await parse(sent, path)
          : { value: await decode?.(Reflect.get(parent(), key)) }
        if (parsed.problem === undefined) Reflect.set(parent(), key, parsed.value)
        return parsed.problem
      })
    }
    return copy
  }
}

/** Runs the codecs and transforms of `part` backwards, on a value that a handler has returned. */
export function encode (given: unknown, part: unknown, schema: MarkedSchema): unknown {
  if (!isObject(part) || given === undefined) return given
  const own = schema.codeOf(part).encode
  let value = own ? own(given) : given
  if (isThenable(value)) throw new Error('A TypeBox codec cannot encode to a promise.')
  if (part.$ref !== undefined) value = encode(value, targetOf(part.$ref, schema.root), schema)
  for (const member of [part.allOf].flat()) value = encode(value, member, schema)
  const branches = part.anyOf ?? part.oneOf
  if (Array.isArray(branches)) value = encodeUnion(value, branches.filter(isObject), schema)
  const hasMembers = Array.isArray(value)
    ? part.type === 'array'
    : isObject(value) && part.type === 'object'
  if (!hasMembers) return value
  // An entity's `toJSON` may hide fields, and a copy would not have that method.
  const { toJSON } = objectOrEmpty(value)
  const plain = (typeof toJSON === 'function' ? toJSON.call(value) : value) as object
  return mapMembers(plain, [part], (member, declared) =>
    declared.reduce((result, it) => encode(result, it, schema), member))
}

/** Only its JSON shows which branch a value is of, so each is tried. */
function encodeUnion (value: unknown, branches: JsonObject[], schema: MarkedSchema): unknown {
  for (const branch of branches) {
    try {
      const encoded = encode(value, branch, schema)
      const stripped = new Stripper(schema).strip(JSON.parse(toJson(encoded)), [branch])
      if (schema.validators(branch)(stripped)) return encoded
    } catch {
      // The codec of one branch need not take the values of another.
    }
  }
  return value
}
