// What `sdkServer` and `typedServer` each implement. Everything else about a call is the same for
// both, and lives in this folder and in `server/`.

import type { FastifyBaseLogger, FastifyInstance, FastifyRequest } from 'fastify'
import type { Era } from '../../types/classify.js'
import type { JsonObject } from '../protocol/json.js'
import type { RpcRequest } from '../protocol/messages.js'
import type { WholeFrame } from '../http/sink.js'
import type { Call } from './call.js'
import type { Caller, LocalCaller } from './caller.js'
import type { SessionAccess } from './cluster.js'
import type { Subscriber } from './notifier.js'

/** Wraps the start of a call. It must call `run` before it returns. */
export type AroundCall = (request: RpcRequest, run: () => void) => void

/** What is the same for every call on one leg of one endpoint. */
export interface LegSettings {
  readonly era: Era
  /** The revisions that the endpoint serves in this era, oldest first. */
  readonly revisions: readonly string[]
  readonly exposeErrors: boolean
  readonly log: FastifyBaseLogger
  /** Counts the calls that this instance is running. */
  readonly running: { calls: number }
  readonly hooks: { readonly tracer: { around: AroundCall } | undefined }
  /** Names a modern caller, which most modern calls have no need for. */
  accessOf (caller: Caller): SessionAccess | Promise<SessionAccess>
  /** Keeps a modern call for its caller's retries, which reach `connection` from any instance. */
  hold (connection: Connection, caller: Caller): Promise<HeldCall>
}

export interface HeldCall {
  /** What the `requestState` of each retry must start with. */
  readonly statePrefix: string
  release (): void
}

/** A `subscriptions/listen`, as the server that it listens to sees it. */
export interface Watcher extends Subscriber {
  readonly uris: string[]
  /** Ends its stream, because the server has closed. */
  complete (): void
}

export interface Watch {
  /** Those of the watcher's URIs that the server has agreed to. */
  uris: string[]
  stop (): void
}

/** What a connection can ask of the session that it serves. */
export interface SessionPort {
  readonly id: string
  /** Whether the session began on another connection, which its client may still be answering. */
  readonly isRebuilt: boolean
  /** Sends a message that belongs to no call. With no GET stream to carry it, it is dropped. */
  send (json: string): void
  /** Closes the connection of the GET stream. The client resumes it. */
  pauseStream (): void
  end (): void
}

export interface Engine {
  /** Whether batches are served under the revisions that do not have them. */
  readonly takesBatchesInAnyRevision: boolean
  /** Whether its handlers are given the caller's token as `sent.authInfo`. */
  readonly needsAuthInfo: boolean
  /**
   * Whether it keeps nothing between calls. Then `open` gives one connection for all, at once, and
   * a session's calls run on the instance that received them.
   */
  readonly isStateless: boolean
  /**
   * What it is asked before a `subscriptions/listen` is served for it. The result has the
   * `capabilities` that it honours, and may narrow `resourceSubscriptions`. With no such method,
   * `subscriptions/listen` is a call like any other.
   */
  readonly methodBeforeListen: string | undefined
  /** Whether a modern connection serves all callers, or all requests of one owner. */
  readonly shared?: boolean | 'owner'
  /** Whether it has begun to use the endpoint's tasks. Until then they cost nothing. */
  hasTasks?: boolean
  /** Runs once for each endpoint that the server is registered on, before the app is ready. */
  attach? (leg: FastifyInstance): void
  /**
   * Runs after `preCall` and before any of `messages`, on the instance that received them. If their
   * caller lacks a scope, it resolves to all that they need. It makes a promise only if it must.
   * It is absent for as long as nothing needs a scope.
   */
  readonly screen?: (
    messages: unknown[], caller: { request: FastifyRequest, era: Era }
  ) => Promise<readonly string[] | undefined> | undefined
  /** The name of the server that this caller would get. With no caller, it may reject. */
  nameFor (caller?: LocalCaller): Promise<string | undefined>
  /** What hooks see as `call.config`. */
  configOf? (request: RpcRequest): JsonObject | undefined
  /** Opens a connection for a session, or with no `session`, for the caller's request alone. */
  open (
    leg: LegSettings, caller: LocalCaller, session?: SessionPort
  ): Connection | Promise<Connection>
}

export interface Connection {
  /**
   * Looks at all messages of a POST before any of them runs. It refuses them by throwing
   * `Refused`, or by resolving to the response that they get.
   */
  admit? (messages: unknown[], caller: Caller): Promise<WholeFrame | undefined>
  /** Takes a request. What the server has to say about it goes back through `call`. */
  call (call: Call): void
  /** Takes a notification, or the client's response to a request of the server. */
  receive (message: JsonObject, caller: Caller): void
  /** For a server that announces changes by itself. It then stays open while a client listens. */
  watch? (watcher: Watcher, caller: Caller): Promise<Watch>
  /** A shared connection calls this when it has closed, which its server's own code can cause. */
  onClose?: () => void
  close (): void
}
