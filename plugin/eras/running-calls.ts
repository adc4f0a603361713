// A handshake server expects one client, so it seldom says which call a message belongs to.

import { AsyncLocalStorage } from 'node:async_hooks'
import type { Scope } from '../call/backend.js'
import type { Call } from '../call/call.js'
import { Owners } from './owners.js'

/** Whose code a shared server is running. Node pays for this only once a server is shared. */
const context = new AsyncLocalStorage<{ calls: RunningCalls, call: Call }>()
let count = 0

/** The calls that one translated server is working on. */
export class RunningCalls {
  /** Clients choose their own tokens, so on a shared server two of them could have the same. */
  readonly #byProgressToken = new Map<unknown, Call>()
  readonly #owners: Owners

  constructor (private readonly scope: Scope) {
    this.#owners = new Owners(scope)
  }

  /** `start` gets the progress token that the server is to see. */
  async run<Value> (
    call: Call, start: (progressToken: string) => Value | Promise<Value>
  ): Promise<Value> {
    const token = `call-${++count}`
    this.#byProgressToken.set(token, call)
    try {
      if (this.scope === 'call') return await start(token)
      return await this.#owners.during(call, () => context.run({ calls: this, call }, start, token))
    } finally {
      this.#byProgressToken.delete(token)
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
    return this.#owners.isOne
  }
}
