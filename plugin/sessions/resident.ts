import type { SessionAccess, StoredSession } from './cluster.js'
import type { Connection } from './engine.js'

/** A view of a connection that outlives the request. Closing the view calls `onClose` instead. */
export function borrow (connection: Connection, onClose: () => void): Connection {
  return {
    admit: connection.admit?.bind(connection),
    watch: connection.watch?.bind(connection),
    call: (call) => connection.call(call),
    receive: (message, caller) => connection.receive(message, caller),
    close: onClose
  }
}

/** A modern connection that stays on this instance between requests, for one owner. */
export class Resident implements StoredSession {
  readonly owner: string
  readonly tenant: string | undefined
  readonly pathParams: string
  /** Its record only says where it is. Nothing of it can be built again elsewhere. */
  readonly storedState = ''
  /** Until then it counts as busy, or it could be the one to give way to itself. */
  isEstablished = false
  #users = 0
  readonly #idleTimer: NodeJS.Timeout

  constructor (
    readonly id: string,
    access: SessionAccess,
    readonly connection: Promise<Connection>,
    idleTimeout: number,
    onIdle: () => void,
    private readonly onUsed: () => void
  ) {
    this.owner = access.owner
    this.tenant = access.tenant
    this.pathParams = access.pathParams
    // The last request to end starts the timer again.
    this.#idleTimer = setTimeout(() => this.isBusy || onIdle(), idleTimeout).unref()
  }

  get isBusy (): boolean {
    return !this.isEstablished || this.#users > 0
  }

  get isCalling (): boolean {
    return this.isBusy
  }

  /** Lends the connection to `serve`, and resolves when that has closed it. */
  lend (serve: (connection: Connection) => Promise<void> | undefined): Promise<void> {
    return this.busyWith(this.connection.then((connection) => new Promise((resolve, reject) => {
      // `serve` closes the connection also before it rejects, and the error must come first.
      serve(borrow(connection, () => setImmediate(resolve)))?.catch(reject)
    })))
  }

  /** Until `work` is done, it neither times out nor gives way. */
  async busyWith (work: Promise<void>): Promise<void> {
    this.#users++
    try {
      await work
    } finally {
      this.#users--
      this.onUsed()
      this.#idleTimer.refresh()
    }
  }

  close (): void {
    clearTimeout(this.#idleTimer)
    // One that failed to open has been reported to those who waited for it.
    this.connection.then((connection) => connection.close(), () => {})
  }
}
