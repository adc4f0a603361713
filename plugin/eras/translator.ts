import { randomUUID } from 'node:crypto'
import { setImmediate as nextTurn } from 'node:timers/promises'
import {
  type Connection, type Listener, type OpenContext, requestFor, type Scope, type Watch
} from '../call/backend.js'
import type { Call } from '../call/call.js'
import { type Caller, nobodyOn, revisionOf } from '../call/caller.js'
import { MAX_SUBSCRIPTIONS } from '../call/may-read.js'
import { NOBODY, type Notification, type Question, type Recipient } from '../call/recipient.js'
import { fieldsOf } from '../call/result.js'
import { refusal } from '../classify/refusal.js'
import { handshakeEraOnly } from '../endpoint/gates.js'
import { Refused } from '../endpoint/refuse.js'
import { METHOD_NOT_FOUND } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty, quote } from '../protocol/json.js'
import { checkRequestedLevel } from '../protocol/log-levels.js'
import { CAPABILITIES_KEY } from '../protocol/meta.js'
import { stringAt } from '../protocol/params.js'
import { toModernResult } from '../protocol/results.js'
import { Announcements } from './announcements.js'
import { ANY_CLIENT, asHandshakeClient, type HandshakeClient, withoutEnvelope } from './envelope.js'
import { withModernErrors } from './errors.js'
import { heldCallIsGone } from './held-call.js'
import { RunningCalls } from './running-calls.js'
import { Subscriptions } from './subscriptions.js'

/** The modern era has dropped these, and a shared server must not take them from one caller. */
const HANDSHAKE_ONLY = new Set<unknown>([
  'initialize', 'ping', 'logging/setLevel', 'resources/subscribe', 'resources/unsubscribe',
  'tasks/get', 'tasks/list', 'tasks/result', 'tasks/cancel',
  'notifications/elicitation/complete', 'notifications/tasks/status'
])

const NOT_OFFERED = ' This server speaks only the handshake era and may keep state between ' +
  'calls, but its callers have no names. Set its "shared" option to serve modern clients.'

const UNCERTAIN = 'Several callers are using this shared server, so there is no telling whom to ' +
  'ask. Use extra.sendRequest, or pass relatedRequestId.'

/** Gives the modern era to a server that knows only the handshake era. */
export class Translator {
  #server!: Connection
  /** Its result for `initialize`. */
  #description: JsonObject = {}
  readonly #calls: RunningCalls
  readonly #announcements: Announcements
  readonly #subscriptions = new Subscriptions((caller, method, uri) =>
    this.#request(caller, method, { uri }).then(() => true, () => false))

  /** `patience` is the milliseconds that the server gets for a request of our own. */
  constructor (scope: Scope, onToolsChanged: () => void, private readonly patience?: number) {
    this.#calls = new RunningCalls(scope)
    this.#announcements = new Announcements(onToolsChanged)
  }

  /** Opens the server as a session would, and initializes it. */
  async open (
    { caller, call, onClose }: OpenContext,
    openServer: (context: OpenContext) => Promise<Connection>
  ): Promise<Connection> {
    const server = await openServer({ caller, call, scope: 'session', ...this.#asSession(onClose) })
    this.#server = server
    try {
      await this.#initialize(call?.caller ?? nobodyOn(caller), call)
    } catch (error) {
      server.close()
      throw error
    }
    return {
      serverInfo: this.#description.serverInfo,
      admit: async (messages, caller) => server.admit?.(messages, caller),
      handle: (call) => this.#handle(call),
      watch: (call, uris, listener) => this.#watch(call, uris, listener),
      close: () => server.close()
    }
  }

  /** The client that the server's code is working for at this moment. */
  currentClient (): HandshakeClient {
    const call = this.#calls.inContext
    return call === undefined ? ANY_CLIENT : asHandshakeClient(call.settings)
  }

  async #handle (call: Call): Promise<JsonObject> {
    const { method, params } = call
    if (HANDSHAKE_ONLY.has(method)) {
      throw new JsonRpcError(METHOD_NOT_FOUND, `Method not found: ${quote(method)}`)
    }
    checkRequestedLevel(params)
    // Such a server gives out no state, so a retry that has come this far must not run it again.
    if (params.requestState !== undefined) {
      stringAt('requestState', params.requestState)
      throw heldCallIsGone()
    }
    const { instructions, serverInfo } = this.#description
    const supportedVersions = call.caller.leg.versions.modern
    const result = method === 'server/discover'
      ? { supportedVersions, capabilities: this.#capabilities(), instructions }
      : await withModernErrors(call, () => this.#forward(call))
    return toModernResult(result, method, serverInfo)
  }

  async #watch ({ caller }: Call, asked: string[], listener: Listener): Promise<Watch> {
    const capabilities = this.#capabilities()
    const uris: string[] = []
    const takesUris = objectOrEmpty(capabilities.resources).subscribe === true
    for (const uri of takesUris ? asked.slice(0, MAX_SUBSCRIPTIONS) : []) {
      if (await this.#subscriptions.add(uri, caller)) uris.push(uri)
    }
    const remove = this.#announcements.add(listener)
    const stop = (): void => {
      remove()
      for (const uri of uris) this.#subscriptions.remove(uri, caller)
    }
    return { capabilities, serverInfo: this.#description.serverInfo, uris, stop }
  }

  /** The tasks of 2025-11-25 are not those of the modern era's extension. */
  #capabilities (): JsonObject {
    const { tasks, ...capabilities } = objectOrEmpty(this.#description.capabilities)
    return capabilities
  }

  /** A server for one call is opened in the name of its client. */
  async #initialize (caller: Caller, call: Call | undefined): Promise<void> {
    const client = call === undefined ? ANY_CLIENT : asHandshakeClient(call.settings)
    const initialize = (more?: JsonObject): Promise<JsonObject> =>
      this.#request(caller, 'initialize', { ...client, ...more })
    this.#description = await initialize().catch(async (cause: unknown) => {
      if (cause instanceof Refused) throw cause
      // Only the server knows what it makes of a client's capabilities.
      if (call && await initialize({ capabilities: {} }).catch(() => false)) {
        const problem = `The server does not accept this params._meta["${CAPABILITIES_KEY}"].`
        throw new Refused(refusal('invalid-envelope', problem))
      }
      throw new Error('The server refused to be initialized', { cause })
    })

    this.#server.receive?.({ jsonrpc: '2.0', method: 'notifications/initialized' }, caller)
    // Each call's own level is applied on the way out.
    const wantsLogs = call === undefined || call.settings.logLevel !== undefined
    if (wantsLogs && this.#capabilities().logging !== undefined) {
      await this.#request(caller, 'logging/setLevel', { level: 'debug' }).catch(() => {})
    }
  }

  #request (caller: Caller, method: string, params: JsonObject): Promise<JsonObject> {
    return requestFor(caller, this.#server.handle, method, params, { patience: this.patience })
  }

  async #forward (call: Call): Promise<JsonObject> {
    return fieldsOf(await this.#calls.run(call, (progressToken) => {
      const params = withoutEnvelope(call.params)
      if (params._meta.progressToken !== undefined) params._meta.progressToken = progressToken
      return this.#server.handle(call.fork(params, this.#recipient(() => call)))
    }))
  }

  #asSession (onClose: OpenContext['onClose']): Pick<OpenContext, 'session' | 'onClose'> {
    const calls = this.#calls
    const unrelated = this.#recipient(({ method, params }) => {
      if (method === 'notifications/progress') return calls.withToken(params?.progressToken)
      return calls.isContextCertain ? calls.inContext : undefined
    })
    return {
      // Such a server may keep what belongs to one client under this id.
      session: { id: randomUUID(), ...unrelated },
      onClose: () => {
        this.#announcements.end()
        onClose?.()
      }
    }
  }

  /** Takes what the server sends. `callOf` says whom a message is for, if anyone. */
  #recipient (callOf: (message: Notification) => Call | undefined): Recipient {
    return {
      notify: (notification) => {
        const isDone =
          this.#announcements.take(notification) || HANDSHAKE_ONLY.has(notification.method)
        return (isDone ? NOBODY : callOf(notification)?.recipient ?? NOBODY).notify(notification)
      },
      ask: async (question: Question) => {
        if (question.method === 'ping') return nextTurn({})
        const call = callOf(question)
        if (call !== undefined) return call.ask(question)
        if (this.#calls.isContextCertain) return NOBODY.ask(question)
        await nextTurn()
        throw new JsonRpcError(METHOD_NOT_FOUND, UNCERTAIN)
      }
    }
  }
}

/** A modern call names no session, so a server that keeps state needs to know whose it is. */
export function scopeOfStateful (shared: boolean | 'owner' | undefined, caller: Caller): Scope {
  if (typeof shared === 'boolean') return shared ? 'process' : 'call'
  if (shared === 'owner' || caller.leg.hasOwners) return 'owner'
  const { handshake } = caller.leg.versions
  throw new Refused(handshakeEraOnly(revisionOf(caller), handshake, NOT_OFFERED))
}
