// The entries of a catalog, and who may use them.

import type { FastifyRequest } from 'fastify'
import type { Access, Viewer } from '../../../../types/catalog.js'
import { refusal } from '../../../classify/refusal.js'
import { logError } from '../../../endpoint/log-error.js'
import { Refused } from '../../../endpoint/refuse.js'
import { stateOf } from '../../../endpoint/request-state.js'
import { aFunction, aList, anObject, aString, someScopes } from '../../../options/check.js'
import type { JsonObject } from '../../../protocol/json.js'
import type { HandlerContext } from '../context.js'
import type { Completers } from './completion.js'
import type { UriTemplate, Variables } from './uri-template.js'

/** What the definition of any entry can have. */
export const ENTRY_RULES = {
  title: aString,
  description: aString,
  icons: aList,
  _meta: anObject,
  visible: aFunction,
  scopes: someScopes,
  config: anObject
}

/** A tool, a prompt or a resource. */
export interface Item {
  /** Its row in a list. */
  listing: JsonObject
  /** That row in the handshake era, if it differs. */
  handshakeListing?: JsonObject
  completers?: Completers
  template?: UriTemplate
  /** Finds the resources of a template, as rows of `resources/list`. */
  list?: (context: HandlerContext) => Promise<JsonObject[]>
  /** Returns the result of a request that names it, or the promise of that. */
  serve (context: HandlerContext, variables?: Variables): unknown
}

type Visible = NonNullable<Access['visible']>

export interface Entry {
  /** Its name, URI or URI template. */
  readonly key: string
  /** A caller must pass all of these to see it. */
  readonly visible: readonly Visible[]
  readonly scopes: readonly string[]
  readonly config?: Access['config']
  /** It can be read once the app is ready, as its schemas may need the app's. */
  readonly item: () => Item
  /** Those of the URI that it was found for. With none, it only guards that URI. */
  readonly variables?: Variables
}

export function isGuarded ({ visible, scopes }: Entry): boolean {
  return visible.length > 0 || scopes.length > 0
}

/** What each `visible` has said of a request's caller. */
const answers = new WeakMap<FastifyRequest, Map<Visible, Promise<boolean>>>()

/** Many entries and URIs share one function, such as `isAdmin`, which may ask a database. */
export async function isVisible ({ visible, key }: Entry, viewer: Viewer): Promise<boolean> {
  if (visible.length === 0) return true
  const known = answers.get(viewer.request) ?? new Map<Visible, Promise<boolean>>()
  answers.set(viewer.request, known)
  for (const test of visible) {
    if (!known.has(test)) known.set(test, passes(test, viewer, key))
    if (!await known.get(test)) return false
  }
  return true
}

async function passes (test: Visible, { request, era }: Viewer, name: string): Promise<boolean> {
  try {
    return await test({ request, era }) === true
  } catch (error) {
    // It hides its entry, since an error would show that the name exists.
    logError(request.log, error, 'MCP visible() failed', { mcp: { name } })
    return false
  }
}

/** A request with no token holds no scope. */
export function holdsScopes (scopes: readonly string[], request: FastifyRequest): boolean {
  return scopes.every((scope) => request.mcpAuth?.scopes.includes(scope))
}

/** https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#runtime-insufficient-scope-errors */
export function requireScopes (needed: readonly string[], request: FastifyRequest): void {
  if (holdsScopes(needed, request)) return
  const scopes = [...new Set(needed)]
  const resource = stateOf(request).protectedResource
  const hint = resource === null ? ' This endpoint has no "auth" option to grant them.' : ''
  const message = `This request needs the scopes: ${scopes.join(', ')}.${hint}`
  const headers = resource === null ? undefined : { 'www-authenticate': resource.challenge(scopes) }
  throw new Refused({ ...refusal('insufficient-scope', message), headers })
}
