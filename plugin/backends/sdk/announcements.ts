import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import type { Watcher } from '../../sessions/engine.js'
import { Notification, type ServerEvent } from '../../sessions/notifier.js'
import type { HeaderCheck } from './header-index.js'

const LIST_CHANGED = /^notifications\/(tools|prompts|resources)\/list_changed$/

/** Brings the changes that one server announces to the modern clients that listen to it. */
export class Announcements {
  readonly #watchers = new Set<Watcher>()

  constructor (private readonly headers: HeaderCheck) {}

  /** Returns the function that removes it again. */
  add (watcher: Watcher): () => void {
    this.#watchers.add(watcher)
    return () => this.#watchers.delete(watcher)
  }

  /** Returns whether the message was an announcement. */
  take (message: JsonObject): boolean {
    const event = eventOf(message)
    if (event === undefined) return false
    if (event.kind === 'tools_list_changed') this.headers.clear()
    const notification = new Notification(event)
    for (const watcher of this.#watchers) if (watcher.wants(event)) watcher.deliver(notification)
    return true
  }

  end (): void {
    // A watcher that ends may call this again, which must not go through the others recursively.
    const watchers = [...this.#watchers]
    this.#watchers.clear()
    for (const watcher of watchers) watcher.complete()
  }
}

function eventOf ({ method, params }: JsonObject): ServerEvent | undefined {
  if (method === 'notifications/resources/updated') {
    return { kind: 'resource_updated', uri: String(objectOrEmpty(params).uri) }
  }
  const list = LIST_CHANGED.exec(String(method))?.[1]
  return list === undefined ? undefined : { kind: `${list}_list_changed` } as ServerEvent
}
