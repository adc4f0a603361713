import { type JsonObject, objectOrEmpty } from './json.js'

export const LIST_NAMES = ['tools', 'prompts', 'resources'] as const
export type ListName = typeof LIST_NAMES[number]

/** A change that a server announces. */
export type ServerEvent = { tenant?: string } & (
  | { kind: `${ListName}_list_changed` }
  | { kind: 'resource_updated', uri: string }
)

const UPDATED = 'notifications/resources/updated'
const LIST_CHANGED = /^notifications\/(tools|prompts|resources)\/list_changed$/

export function listOf ({ kind }: ServerEvent): ListName {
  return kind.slice(0, kind.indexOf('_')) as ListName
}

export function notificationOf (event: ServerEvent): { method: string, params?: JsonObject } {
  if (event.kind === 'resource_updated') return { method: UPDATED, params: { uri: event.uri } }
  return { method: `notifications/${listOf(event)}/list_changed` }
}

export function eventOf (method: string, params: unknown): ServerEvent | undefined {
  if (method === UPDATED) {
    return { kind: 'resource_updated', uri: String(objectOrEmpty(params).uri) }
  }
  const list = LIST_CHANGED.exec(method)?.[1]
  return list === undefined ? undefined : { kind: `${list}_list_changed` } as ServerEvent
}
