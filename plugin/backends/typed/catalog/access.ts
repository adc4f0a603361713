import type { FastifyRequest } from 'fastify'
import type { Access, Viewer } from '../../../../types/catalog.js'
import { logError } from '../../../endpoint/log-error.js'
import { aFunction, anObject, type Rule, someScopes } from '../../../options/check.js'
import { andThen, attempt } from '../../../protocol/attempt.js'
import type { HandlerContext } from '../context.js'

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

/** A caller for the time of one request, with what each `visible` has said of it. */
export interface KnownViewer extends Viewer {
  visibility?: Map<unknown, boolean | Promise<boolean>>
}

/** Many entries and URIs share one function, such as `isAdmin`, which may ask a database. */
export function isVisible (
  { visible, key }: Entry<unknown>, viewer: KnownViewer
): boolean | Promise<boolean> {
  if (visible === undefined) return true
  const { request, era } = viewer
  const known = viewer.visibility ??= new Map()
  const isShown = known.get(visible) ??
    attempt(() => visible({ request, era }), (answer) => answer === true, (error) => {
      // It hides its entry, since an error would show that the name exists.
      logError(request.log, error, 'MCP visible() failed', { mcp: { name: key } })
      return false
    })
  known.set(visible, isShown)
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

/** However long `visible` takes, a hidden name must get JSON where an unknown one does. */
export function withoutStream<Value> (lookUp: Value, { call }: HandlerContext): Value {
  if (lookUp instanceof Promise) call.group.sink.postponeStream?.(lookUp)
  return lookUp
}

/** A request with no token holds no scope. */
export function holdsScopes ({ scopes }: Entry<unknown>, request: FastifyRequest): boolean {
  return scopes.every((scope) => request.mcpAuth?.scopes.includes(scope))
}
