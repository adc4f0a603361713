// https://modelcontextprotocol.io/specification/2026-07-28/server/resources

import type { TemplateDefinition } from '../../../types/catalog.js'
import type { Era } from '../../../types/classify.js'
import {
  aFunction, aList, anObject, aString, checkOptions, type Rule
} from '../../options/check.js'
import { InvalidDefinition } from '../../options/errors.js'
import { RESOURCE_NOT_FOUND } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { andThen } from '../../protocol/attempt.js'
import { ACCESS_RULES, type Entry, entryOf } from './catalog/access.js'
import { type Completers, completersOf, someCompleters } from './catalog/completion.js'
import type { Listed } from './catalog/listing.js'
import { UriTemplate, type Variables } from './catalog/uri-template.js'
import type { HandlerContext } from './context.js'
import { afterToJson } from './results.js'
import type { AnyHandler } from './tool.js'

export type AnyResourceDefinition = TemplateDefinition<string>

/** https://www.rfc-editor.org/rfc/rfc3986#section-3.1 */
const SCHEME = /^[a-z][a-z\d+.-]*:/i
const SHARED_RULES: Record<string, Rule> = {
  name: aString,
  title: aString,
  description: aString,
  mimeType: aString,
  annotations: anObject,
  icons: aList,
  _meta: anObject,
  ...ACCESS_RULES
}
const RESOURCE_RULES: Record<string, Rule> = {
  ...SHARED_RULES,
  size: [(value) => Number.isSafeInteger(value) && Number(value) >= 0, 'whole bytes, 0 or more']
}
const TEMPLATE_RULES = { ...SHARED_RULES, list: aFunction, complete: someCompleters }

export function notFound (uri: string): JsonRpcError {
  return new JsonRpcError(RESOURCE_NOT_FOUND, 'Resource not found', { uri })
}

/** One resource, or a template for many: it runs the handler, and makes contents of its value. */
export class Resource {
  /** Its entry in `resources/list` or `resources/templates/list`. */
  readonly listings: Record<Era, JsonObject>
  readonly template: UriTemplate | undefined
  readonly completers: Completers
  readonly #list: AnyResourceDefinition['list']
  readonly #mimeType: string | undefined

  constructor (uri: string, definition: AnyResourceDefinition, private handler: AnyHandler) {
    const owner = `resource "${uri}"`
    const template = this.template = /[{}]/.test(uri) ? new UriTemplate(uri) : undefined
    if (template === undefined && !SCHEME.test(uri)) {
      throw new InvalidDefinition(`${owner} needs a URI with a scheme, such as "docs://readme".`)
    }
    checkOptions(owner, definition, template ? TEMPLATE_RULES : RESOURCE_RULES)
    const { name = uri, list, complete, visible, scopes, config, ...rest } = definition
    this.completers = completersOf(owner, template?.names ?? [], complete)
    this.#list = list
    this.#mimeType = rest.mimeType
    const listing = { [template ? 'uriTemplate' : 'uri']: uri, name, ...rest }
    this.listings = { modern: listing, handshake: listing }
  }

  get canList (): boolean {
    return this.#list !== undefined
  }

  read (
    uri: string, variables: Variables, context: HandlerContext
  ): JsonObject | Promise<JsonObject> {
    const returned = this.handler(variables, Object.assign(context, { uri }))
    return andThen(returned, (value) => this.#toResult(uri, value))
  }

  /** The resources of a template, as rows of `resources/list`. */
  async list (context: HandlerContext): Promise<Array<Entry<Listed>>> {
    const found: unknown = await this.#list?.(context)
    if (!Array.isArray(found) || found.some((it) => typeof objectOrEmpty(it).uri !== 'string')) {
      throw new Error('The list of a resource template must return objects that have a uri.')
    }
    return found.map(({ uri, name = uri, mimeType = this.#mimeType, ...rest }: JsonObject) => {
      const listing = { uri, name, mimeType, ...rest }
      const listings = { modern: listing, handshake: listing }
      return entryOf(uri as string, {}, () => ({ listings }))
    })
  }

  #toResult (uri: string, returned: unknown): JsonObject {
    const mimeType = this.#mimeType
    if (returned === undefined) throw notFound(uri)
    if (typeof returned === 'string') return { contents: [{ uri, mimeType, text: returned }] }
    if (returned instanceof Uint8Array) {
      const { buffer, byteOffset, byteLength } = returned
      const blob = Buffer.from(buffer, byteOffset, byteLength).toString('base64')
      return { contents: [{ uri, mimeType, blob }] }
    }
    const result = objectOrEmpty(afterToJson(returned))
    if (result.resultType === 'input_required' || Array.isArray(result.contents)) return result
    throw new Error('A resource must return a string, bytes, { contents } or undefined.')
  }
}
