// A handshake server expects one client, so it seldom says which call a message belongs to.

import { AsyncLocalStorage } from 'node:async_hooks'
import type { Scope } from '../call/backend.js'
import type { Call } from '../call/call.js'
import { rightsOf } from '../call/caller.js'

/** A handler that was told to stop may not have noticed yet, and no response says when it has. */
const LINGER_MS = 60_000

/** Whose code a shared server is running. Node pays for this only once a server is shared. */
const context = new AsyncLocalStorage<{ calls: RunningCalls, call: Call }>()
let count = 0

/** The calls that one translated server is working on. */
export class RunningCalls {
  /** Clients choose their own tokens, so on a shared server two of them could have the same. */
  readonly #byProgressToken = new Map<unknown, Call>()
  /** How many calls each caller has. A caller is an owner with certain rights. */
  readonly #byCaller = new Map<unknown, number>()

  constructor (private readonly scope: Scope) {}

  /** `start` gets the progress token that the server is to see. */
  async run<Value> (
    call: Call, owner: string, start: (progressToken: string) => Value | Promise<Value>
  ): Promise<Value> {
    const token = `call-${++count}`
    // On a server for all, one with no name could be anyone.
    const name = this.scope === 'process' ? owner || token : ''
    const key = JSON.stringify([name, rightsOf(call.caller).sort()])
    this.#byProgressToken.set(token, call)
    this.#count(key, 1)
    try {
      if (this.scope === 'call') return await start(token)
      return await context.run({ calls: this, call }, start, token)
    } finally {
      this.#byProgressToken.delete(token)
      if (call.abortReason === undefined) this.#count(key, -1)
      else setTimeout(this.#count.bind(this, key, -1), LINGER_MS).unref()
    }
  }

  withToken (progressToken: unknown): Call | undefined {
    return this.#byProgressToken.get(progressToken)
  }

  /** The call in whose async context the server's code is running now. */
  get inContext (): Call | undefined {
    if (this.scope === 'call') return this.#byProgressToken.values().next().value
    const store = context.getStore()
    // A tool of one shared server may cause another to send something.
    return store?.calls === this ? store.call : undefined
  }

  /**
   * A queue or a pool can run one call's code in the context of another. So the context says whom
   * a message is for only while no other caller has a call.
   */
  get isContextCertain (): boolean {
    return this.#byCaller.size <= 1
  }

  #count (key: string, change: number): void {
    const calls = (this.#byCaller.get(key) ?? 0) + change
    if (calls === 0) this.#byCaller.delete(key)
    else this.#byCaller.set(key, calls)
  }
}
