import type { FastifyRequest } from 'fastify'
import type { Access, Viewer } from '../../../../types/catalog.js'
import { refusal } from '../../../classify/refusal.js'
import { logError } from '../../../endpoint/log-error.js'
import { Refused } from '../../../endpoint/refuse.js'
import { stateOf } from '../../../endpoint/request-state.js'
import { aFunction, anObject, type Rule, someScopes } from '../../../options/check.js'
import { andThen, attempt } from '../../../protocol/attempt.js'

export const ACCESS_RULES: Record<string, Rule> = {
  visible: aFunction,
  scopes: someScopes,
  config: anObject
}

/** A tool, prompt or resource, and who may use it. */
export interface Entry<Item> {
  /** Its name, URI or URI template. */
  readonly key: string
  readonly visible: Access['visible']
  readonly scopes: readonly string[]
  readonly config: Access['config']
  /** It can be read once the app is ready, as its schemas may need the app's. */
  readonly item: () => Item
}

export function entryOf<Item> (key: string, access: Access, item: () => Item): Entry<Item> {
  const { visible, scopes = [], config } = access
  return { key, visible, scopes: [...scopes], config, item }
}

export function isGuarded ({ visible, scopes }: Entry<unknown>): boolean {
  return visible !== undefined || scopes.length > 0
}

/** What each `visible` has said of a request's caller. */
const visibility = new WeakMap<FastifyRequest, Map<unknown, boolean | Promise<boolean>>>()

/** Many entries and URIs share one function, such as `isAdmin`, which may ask a database. */
export function isVisible (
  { visible, key }: Entry<unknown>, viewer: Viewer
): boolean | Promise<boolean> {
  if (visible === undefined) return true
  const { request, era } = viewer
  const known = visibility.get(request) ?? new Map<unknown, boolean | Promise<boolean>>()
  visibility.set(request, known)
  const isShown = known.get(visible) ??
    attempt(() => visible({ request, era }), (answer) => answer === true, (error) => {
      // It hides its entry, since an error would show that the name exists.
      logError(request.log, error, 'MCP visible() failed', { mcp: { name: key } })
      return false
    })
  known.set(visible, isShown)
  if (isShown instanceof Promise) isShown.then((answer) => known.set(visible, answer))
  return isShown
}

/** Hidden entries are passed over as if they did not exist. */
export function firstVisible<Found extends { entry: Entry<unknown> }> (
  candidates: readonly Found[], viewer: Viewer, from = 0
): Found | undefined | Promise<Found | undefined> {
  const candidate = candidates[from]
  if (candidate === undefined) return undefined
  return andThen(isVisible(candidate.entry, viewer), (isShown) =>
    isShown ? candidate : firstVisible(candidates, viewer, from + 1))
}

/** A request with no token holds no scope. */
export function holdsScopes ({ scopes }: Entry<unknown>, request: FastifyRequest): boolean {
  return scopes.every((scope) => request.mcpAuth?.scopes.includes(scope))
}

/** https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#runtime-insufficient-scope-errors */
export function insufficientScope (scopes: readonly string[], request: FastifyRequest): Refused {
  const resource = stateOf(request).protectedResource
  const hint = resource === null ? ' This endpoint has no "auth" option to grant them.' : ''
  const message = `This request needs the scopes: ${scopes.join(', ')}.${hint}`
  const headers = resource === null ? undefined : { 'www-authenticate': resource.challenge(scopes) }
  return new Refused({ ...refusal('insufficient-scope', message), headers })
}
