import { Lru } from 'toad-cache'
import type { Call } from '../call/call.js'
import type { Recipient } from '../call/recipient.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'

/** Even a server that promises to announce changes may have no stream to do that on. */
const KEEP_ANNOUNCED_MS = 60_000
const KEEP_OTHERS_MS = 5000
const MAX_PAGES = 100

/** A mounted server's lists, which are needed for each of its calls. They are kept as JSON. */
export class KeptLists {
  #pages = new Lru<{ json: string, until: number }>(MAX_PAGES)
  #capabilities: JsonObject = {}

  async answer (call: Call, ask: () => Promise<JsonObject>): Promise<JsonObject> {
    const { method, params } = call
    if (call.original.takesKeptList !== true) {
      const result = await ask()
      if (method === 'initialize') this.#capabilities = objectOrEmpty(result.capabilities)
      return result
    }
    // A list that was asked for before a change goes into the cache that the change has replaced.
    const pages = this.#pages
    const key = JSON.stringify([method, params])
    const kept = pages.get(key)
    if (kept !== undefined && Date.now() < kept.until) return JSON.parse(kept.json)
    const result = await ask()
    const { listChanged } = objectOrEmpty(this.#capabilities[method.split('/')[0] as string])
    const until = Date.now() + (listChanged === true ? KEEP_ANNOUNCED_MS : KEEP_OTHERS_MS)
    pages.set(key, { json: JSON.stringify(result), until })
    return result
  }

  forget (): void {
    this.#pages = new Lru(MAX_PAGES)
  }

  /** Forgets the lists before `recipient` hears that one has changed. */
  watching (recipient: Recipient): Recipient {
    return {
      ask: (question) => recipient.ask(question),
      notify: (notification) => {
        if (notification.method.endsWith('/list_changed')) this.forget()
        return recipient.notify(notification)
      }
    }
  }
}
