import type { SessionEndReason } from '../../types/server.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { isInitialize, messagesOf, requestIds, type RpcRequest } from '../protocol/messages.js'
import { interrupted } from '../http/sink.js'
import type { Activity } from './activity.js'
import { ask, CallGroup, type ServerResponse } from './call-group.js'
import type { Call } from './call.js'
import type { Caller, LocalCaller } from './caller.js'
import type { SessionAccess, StoredSession } from './cluster.js'
import type { Connection, Engine, LegSettings, SessionPort } from './engine.js'
import { listOf, type Notifier } from './notifier.js'
import { PostResponse } from './post-response.js'
import { SessionCalls } from './session-calls.js'
import type { SessionState } from './state.js'
import { StatelessSession } from './stateless-session.js'
import { SessionStreams } from './streams.js'

/** What all sessions of an endpoint share. */
export interface SessionContext {
  readonly engine: Engine
  readonly leg: LegSettings
  readonly notifier: Notifier
  /** The work that a shutdown waits for. */
  readonly activity: Activity
  readonly idleTimeout: number
  save (session: Session): Promise<void>
  touch (session: Session): void
  end (session: Session, reason: SessionEndReason): void
}

/** One handshake-era session at its home. `Sessions` decides when it begins and ends. */
export class Session implements StoredSession {
  readonly owner: string
  readonly tenant: string | undefined
  readonly pathParams: string
  /** Whether the client has its id, and a cluster its record. */
  isEstablished = false
  /** Whether this copy was closed while the session goes on elsewhere. */
  isEvicted = false
  isClosed = false
  /** Settles once a rebuilt session can serve. */
  ready: Promise<void> | undefined
  #calls!: SessionCalls
  #streams: SessionStreams | undefined
  /** The lists whose changes the server has promised to announce. */
  #announcedLists: string[] = []
  #readers = 0
  readonly #idleTimer: NodeJS.Timeout

  constructor (
    readonly id: string,
    access: SessionAccess,
    readonly state: SessionState,
    private readonly context: SessionContext
  ) {
    this.owner = access.owner
    this.tenant = access.tenant
    this.pathParams = access.pathParams
    this.#idleTimer = setTimeout(() => this.#onIdleTimeout(), context.idleTimeout).unref()
  }

  get storedState (): string {
    return this.state.toString()
  }

  get client (): unknown {
    return this.state.initialize.clientInfo
  }

  get isCalling (): boolean {
    return this.isEstablished && this.#calls.size > 0
  }

  /** A call whose client has left does not count, since it may never end. */
  get isBusy (): boolean {
    return !this.isEstablished || this.#readers > 0
  }

  /** Opens the connection to the engine, and gives the server's response to `initialize`. */
  async initialize (
    caller: LocalCaller, request: RpcRequest, isRebuilt: boolean
  ): Promise<ServerResponse> {
    const { engine, leg, activity } = this.context
    const connection: Connection = engine.isStateless
      ? new StatelessSession(await engine.open(leg, caller), this.state)
      : await engine.open(leg, caller, this.#port(isRebuilt))
    this.#calls = new SessionCalls(connection, activity, (call) => this.#watchState(call))
    if (this.isClosed) {
      connection.close()
      throw new Refused(interrupted('The session ended while it began.'))
    }
    await connection.admit?.([{ jsonrpc: '2.0', ...request }], caller)
    const response = await this.request(caller, request)
    this.#announcedLists = Object.entries(objectOrEmpty(response.result?.capabilities))
      .filter(([, capability]) => objectOrEmpty(capability).listChanged === true)
      .map(([name]) => name)
    return response
  }

  /** Makes a request of the server in the caller's name. */
  request (caller: Caller, request: RpcRequest): Promise<ServerResponse> {
    return ask(this.#calls, this.context.leg, caller, request)
  }

  /** Sends the server a notification in the caller's name. */
  notify (caller: Caller, method: string): void {
    this.#calls.receive({ jsonrpc: '2.0', method }, caller)
  }

  /** Serves a GET or a POST, and resolves when its caller has left or has all that it will get. */
  async serve (caller: Caller): Promise<void> {
    this.#readers++
    try {
      await (caller.sent.method === 'GET' ? this.openStreams().serve(caller) : this.#post(caller))
    } finally {
      this.#readers--
      this.#touch()
    }
  }

  get isAwaited (): boolean {
    return this.isCalling && this.#calls.hasWaiters
  }

  whenCallsEnd (): Promise<void> {
    return this.#calls.whenIdle()
  }

  /** Aborts the calls in flight and ends the streams. */
  close (): void {
    if (this.isClosed) return
    this.isClosed = true
    clearTimeout(this.#idleTimer)
    this.#calls?.close()
    this.#streams?.close()
  }

  /**
   * Serves a POST that needs no `admit`, or has passed it. If its calls end at once, as most of a
   * stateless engine do, it costs no promise.
   */
  deliver (caller: Caller): Promise<void> | undefined {
    const { body } = caller.sent
    const messages = messagesOf(body)
    if (messages.some(isInitialize)) {
      const cause = 'This session is initialized. To begin a new one, send no Mcp-Session-Id.'
      throw new Refused(refusal('invalid-message', cause))
    }
    const ids = requestIds(body)
    if (ids.length === 0) {
      for (const message of messages) this.#calls.receive(message as JsonObject, caller)
      return this.#touch()
    }
    this.#calls.checkRoom(ids.length)
    let isDone = false
    let onDone: (() => void) | undefined
    this.#readers++
    this.#run(caller, messages, new PostResponse(caller, ids, this, () => {
      isDone = true
      this.#readers--
      this.#touch()
      onDone?.()
    }))
    return isDone ? undefined : new Promise((resolve) => { onDone = resolve })
  }

  async #post (caller: Caller): Promise<void> {
    const response = await this.#calls.connection.admit?.(messagesOf(caller.sent.body), caller)
    if (response !== undefined) return caller.sink.put(response)
    if (!this.isClosed) await this.deliver(caller)
  }

  #run (caller: Caller, messages: unknown[], response: PostResponse): void {
    const { engine, leg } = this.context
    // An SDK server's sessions have always answered with a stream, and programs may rely on that.
    if (!engine.isStateless || messages.length > 1) response.open()
    const group = new CallGroup(this.#calls, leg, caller, response)
    group.pause = () => response.pause()
    group.run(messages, () => {
      response.end()
      // The reader may have left long ago.
      if (response.isStream) this.#touch()
    })
    if (!group.isDone) response.openSoon()
  }

  /** A change to the state is answered only once a cluster has stored it. */
  #watchState (call: Call): void {
    const change = this.isEstablished && this.state.changeBy(call.message)
    if (!change) return
    call.beforeSuccess = async () => {
      change()
      await this.context.save(this).catch(({ message }: Error) => {
        throw new JsonRpcError(INTERNAL_ERROR, message)
      })
    }
  }

  openStreams (): SessionStreams {
    return (this.#streams ??= new SessionStreams(this.context.notifier, this.tenant, (event) => {
      if (event.kind === 'resource_updated') return this.state.subscriptions.has(event.uri)
      return this.#announcedLists.includes(listOf(event))
    }))
  }

  /** A method of its own, so that these closures keep no request alive. */
  #port (isRebuilt: boolean): SessionPort {
    return {
      id: this.id,
      isRebuilt,
      send: (json) => this.#streams?.send(json),
      pauseStream: () => this.#streams?.pauseStanding(),
      end: () => {
        if (!this.isClosed) this.context.end(this, 'closed')
      }
    }
  }

  #onIdleTimeout (): void {
    if (this.isBusy) this.#touch()
    else this.context.end(this, 'idle')
  }

  #touch (): undefined {
    this.context.touch(this)
    if (!this.isClosed) this.#idleTimer.refresh()
  }
}
