import { INVALID_PARAMS } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import type { RpcRequest } from '../protocol/messages.js'
import type { ClientSettings } from './call.js'

/** Characters of JSON that a client can make a session hold. */
export const MAX_STATE = 128 * 1024

/**
 * What a client has told its session, which is enough to build the session again. Its JSON is part
 * of the session record, whose format is in docs/cluster.md.
 */
export class SessionState implements ClientSettings {
  logLevel: string | undefined
  readonly #subscriptions = new Set<string>()
  /** The length of its JSON, from the first subscription on, so that no other serializes all. */
  #length: number | undefined

  constructor (readonly initialize: JsonObject) {}

  get subscriptions (): ReadonlySet<string> {
    return this.#subscriptions
  }

  get revision (): string {
    return String(this.initialize.protocolVersion)
  }

  get capabilities (): JsonObject {
    return objectOrEmpty(this.initialize.capabilities)
  }

  /** Corrupt text gives a state whose `initialize` no server accepts. */
  static parse (text: string): SessionState {
    try {
      const { initialize, subscriptions, logLevel } = objectOrEmpty(JSON.parse(text))
      const state = new SessionState(objectOrEmpty(initialize))
      for (const uri of new Set(subscriptions as string[])) state.#subscriptions.add(uri)
      state.logLevel = logLevel as string | undefined
      return state
    } catch {
      return new SessionState({})
    }
  }

  toString (): string {
    const { initialize, subscriptions, logLevel } = this
    return JSON.stringify({ initialize, subscriptions: [...subscriptions], logLevel })
  }

  /** The change that a request makes once the server has agreed to it, if it makes one. */
  changeBy ({ method, params }: RpcRequest): (() => void) | undefined {
    switch (method) {
      case 'logging/setLevel': return () => this.#setLevel(String(params?.level))
      case 'resources/unsubscribe': return () => this.unsubscribe(String(params?.uri))
      case 'resources/subscribe': return () => this.#subscribe(String(params?.uri))
    }
  }

  unsubscribe (uri: string): void {
    if (!this.#subscriptions.delete(uri) || this.#length === undefined) return
    this.#length -= this.#lengthOfAdding(uri)
  }

  #setLevel (level: string): void {
    this.logLevel = level
    this.#length = undefined
  }

  /** Each URI but the first comes with a comma. */
  #lengthOfAdding (uri: string): number {
    return JSON.stringify(uri).length + Math.min(this.#subscriptions.size, 1)
  }

  #subscribe (uri: string): void {
    if (this.#subscriptions.has(uri)) return
    const length = (this.#length ??= this.toString().length) + this.#lengthOfAdding(uri)
    if (length <= MAX_STATE) {
      this.#length = length
      this.#subscriptions.add(uri)
      return
    }
    const limit = `A session holds at most ${MAX_STATE / 1024} KiB of subscriptions.`
    throw new JsonRpcError(INVALID_PARAMS, `${limit} Unsubscribe from some.`)
  }
}
