import type { FastifyRequest } from 'fastify'
import type { Access, Viewer } from '../../../types/catalog.js'
import { logError } from '../../endpoint/log-error.js'
import { aFunction, anObject, type Rule, someScopes } from '../../options/check.js'
import { andThen, attempt } from '../attempt.js'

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

/** A `visible` that throws hides its entry, since an error would show that the name exists. */
export function isVisible (
  { visible, key }: Entry<unknown>, { request, era }: Viewer
): boolean | Promise<boolean> {
  if (visible === undefined) return true
  return attempt(() => visible({ request, era }), (answer) => answer === true, (error) => {
    logError(request.log, error, 'MCP visible() failed', { mcp: { name: key } })
    return false
  })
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
