import type { Caller } from '../call/caller.js'

interface Subscription {
  /** The streams that have it, and those that are asking for it. */
  users: number
  isAtServer: boolean
  /** The last unsubscription. A server could let a later subscription overtake it. */
  undoing?: Promise<void>
}

/** Makes a request about a URI, and resolves to whether the server agrees. */
type Request = (caller: Caller, method: string, uri: string) => Promise<boolean>

/** A server of the handshake era has one subscription for a URI, however many clients listen. */
export class Subscriptions {
  readonly #byUri = new Map<string, Subscription>()

  constructor (private readonly request: Request) {}

  /** Resolves to whether the server agrees. It is asked for each caller, and may refuse some. */
  async add (uri: string, caller: Caller): Promise<boolean> {
    const subscription = this.#byUri.get(uri) ?? { users: 0, isAtServer: false }
    this.#byUri.set(uri, subscription)
    subscription.users++
    await subscription.undoing
    const isAgreed = await this.request(caller, 'resources/subscribe', uri)
    subscription.isAtServer ||= isAgreed
    if (!isAgreed) this.remove(uri, caller)
    return isAgreed
  }

  remove (uri: string, caller: Caller): void {
    const subscription = this.#byUri.get(uri) as Subscription
    if (--subscription.users > 0) return
    const forget = (): void => {
      if (subscription.users === 0) this.#byUri.delete(uri)
    }
    if (!subscription.isAtServer) return forget()
    subscription.isAtServer = false
    subscription.undoing = this.request(caller, 'resources/unsubscribe', uri).then(forget)
  }
}
