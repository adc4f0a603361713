import type { IncomingHttpHeaders } from 'node:http'
import { checkMirror, differingHeader } from '../endpoint/mirror.js'
import { Refused } from '../endpoint/refuse.js'
import { InvalidDefinition } from '../options/errors.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'

const KEYWORD = 'x-mcp-header'
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/

/** A tool's parameter that modern clients repeat in a header. */
export interface ParamHeader {
  name: string
  lowerCaseName: string
  path: string[]
}

/** Clients silently drop a tool that breaks one of these rules, so it stops the boot. */
export function findParamHeaders (input: JsonObject, tool: string): ParamHeader[] {
  const fail = (rule: string): Error => new InvalidDefinition(`${KEYWORD} in the input of tool "${tool}" ${rule}.`)
  const found: ParamHeader[] = []
  const visit = (parent: JsonObject, parentPath: string[]): void => {
    for (const [key, value] of Object.entries(objectOrEmpty(parent.properties))) {
      const schema = objectOrEmpty(value)
      const path = [...parentPath, key]
      visit(schema, path)
      const token = schema[KEYWORD]
      if (token === undefined) continue
      if (typeof token !== 'string' || !TOKEN.test(token)) throw fail('must be a valid header name')
      if (!['string', 'integer', 'boolean'].includes(schema.type as string)) throw fail('must be on a property of type string, integer or boolean')
      const name = `Mcp-Param-${token}`
      if (found.some(({ lowerCaseName }) => lowerCaseName === name.toLowerCase())) throw fail(`names "${token}" twice`)
      found.push({ name, lowerCaseName: name.toLowerCase(), path })
    }
  }
  visit(input, [])
  if (JSON.stringify(input).split(`"${KEYWORD}":`).length - 1 > found.length) throw fail('must be reachable through "properties" alone')
  return found
}

export function checkParamHeaders (params: readonly ParamHeader[], args: unknown, headers: IncomingHttpHeaders): void {
  for (const { name, lowerCaseName, path } of params) {
    const value = path.reduce((parent, key) => Object.hasOwn(objectOrEmpty(parent), key) ? objectOrEmpty(parent)[key] : undefined, args)
    const sent = headers[lowerCaseName]
    const field = `params.arguments.${path.join('.')}`
    // A header with no value behind it would mislead a proxy that routes by it.
    const refused = value === undefined || typeof value === 'object'
      ? sent && differingHeader(name, String(sent), field, undefined)
      : checkMirror(name, sent, field, value, undefined)
    if (refused) throw new Refused(refused)
  }
}
