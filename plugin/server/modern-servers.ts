import { objectOrEmpty } from '../protocol/json.js'
import { isRequest } from '../protocol/messages.js'
import { END } from '../http/sink.js'
import { errorFrame } from '../sessions/call.js'
import type { Connection, Engine, LegSettings } from '../sessions/engine.js'
import { borrow } from '../sessions/resident.js'
import { hasShutDown, heldCallIsGone, isHeldState, type Residents } from '../sessions/residents.js'
import type { HttpCaller, Serve } from './handler.js'
import type { ServeOn } from './without-session.js'

/** Finds the server for each modern request of an engine that keeps state in its servers. */
export class ModernServers {
  #shared: Promise<Connection> | undefined
  #isClosed = false

  constructor (
    private readonly engine: Engine,
    private readonly leg: LegSettings,
    private readonly residents: Residents,
    private readonly serveOn: ServeOn
  ) {}

  readonly serve: Serve = (caller) => {
    const { engine, leg } = this
    const { body } = caller.sent
    if (isRequest(body) && isHeldState(body.params?.requestState)) return this.#serveRetry(caller)
    if (engine.shared === 'owner') return this.#serveOwner(caller)
    const opening = engine.shared ? this.#borrowShared(caller) : engine.open(leg, caller)
    return this.serveOn(opening, caller)
  }

  async close (): Promise<void> {
    this.#isClosed = true
    this.#shared?.then((connection) => connection.close(), () => {})
    await this.residents.close()
  }

  async #serveRetry (caller: HttpCaller): Promise<void> {
    const { id, params } = objectOrEmpty(caller.sent.body)
    const state = objectOrEmpty(params).requestState as string
    if (!await this.residents.serveRetry(state, await this.leg.accessOf(caller), caller)) {
      caller.sink.put(errorFrame(id as string, heldCallIsGone(), 'modern'))
    }
    caller.sink.put(END)
  }

  async #serveOwner (caller: HttpCaller): Promise<void> {
    const { engine, leg } = this
    const access = await leg.accessOf(caller)
    await this.residents.serveOwner(access, caller, async () => engine.open(leg, caller))
    caller.sink.put(END)
  }

  /** A server that failed to open, or has closed itself, is made again for the next request. */
  async #borrowShared (caller: HttpCaller): Promise<Connection> {
    // A hook may have kept its request past the grace time. Nothing would close what that opens.
    if (this.#isClosed) throw hasShutDown()
    return borrow(await (this.#shared ??= this.#openShared(caller)), () => {})
  }

  #openShared (caller: HttpCaller): Promise<Connection> {
    const opening = Promise.resolve(this.engine.open(this.leg, caller))
    const forget = (): void => {
      if (this.#shared === opening) this.#shared = undefined
    }
    opening.then((connection) => { connection.onClose = forget }, forget)
    return opening
  }
}
