import type { Caller } from '../../../sessions/caller.js'
import type { OldServer } from './old-server.js'

interface Subscription {
  /** The streams that have it, and those that are asking for it. */
  users: number
  isAtServer: boolean
  /** The last unsubscription. A server could let a later subscription overtake it. */
  undoing?: Promise<void>
}

/** A server of the handshake era has one subscription for a URI, however many clients listen. */
export class Subscriptions {
  readonly #byUri = new Map<string, Subscription>()

  constructor (private readonly server: OldServer) {}

  /** Resolves to whether the server agrees. It is asked for each caller, and may refuse some. */
  async add (uri: string, caller: Caller): Promise<boolean> {
    const subscription = this.#byUri.get(uri) ?? { users: 0, isAtServer: false }
    this.#byUri.set(uri, subscription)
    subscription.users++
    let isAgreed = false
    try {
      await subscription.undoing
      isAgreed = 'result' in await this.server.ask(caller, 'resources/subscribe', { uri })
      subscription.isAtServer ||= isAgreed
      return isAgreed
    } finally {
      if (!isAgreed) this.remove(uri, caller)
    }
  }

  remove (uri: string, caller: Caller): void {
    const subscription = this.#byUri.get(uri) as Subscription
    if (--subscription.users > 0) return
    const forget = (): void => {
      if (subscription.users === 0) this.#byUri.delete(uri)
    }
    if (!subscription.isAtServer) return forget()
    subscription.isAtServer = false
    // It rejects if the server has closed or is silent, and then nothing more can be done.
    subscription.undoing =
      this.server.ask(caller, 'resources/unsubscribe', { uri }).then(forget, forget)
  }
}
