// What a cluster must provide. A session lives on one instance, its home. The others relay its
// requests there, and one of them builds it again from its record when the home is gone.

import type { FastifyBaseLogger } from 'fastify'
import type { Cluster } from '../../types/server.js'
import type { JsonObject } from '../protocol/json.js'
import type { ResponseSink } from '../http/sink.js'
import type { Caller, SerializedRequest } from './caller.js'
import type { ServerEvent } from './notifier.js'

/** How often a request follows a session that has just changed its home. */
export const MAX_MOVES = 3

/** Who may use a session. */
export interface SessionAccess {
  /** Empty when sessions have no owners. */
  readonly owner: string
  readonly tenant: string | undefined
  /** The parameters of the endpoint's path, as text. Empty when the path has none. */
  readonly pathParams: string
}

export function grants (access: SessionAccess, session: SessionAccess): boolean {
  return access.owner === session.owner && access.tenant === session.tenant &&
    access.pathParams === session.pathParams
}

/** An owner within one tenant, or with no `tenant`, within each. */
export interface OwnerFilter { owner: string, tenant: string | undefined }

export function belongsTo (holder: OwnerFilter, { owner, tenant }: OwnerFilter): boolean {
  return holder.owner === owner && (tenant === undefined || holder.tenant === tenant)
}

/**
 * A two-way connection between the instance that received a request and its session's home. Unlike
 * the relay of the response, it outlasts a client that leaves. It closes when either instance is
 * lost, or when the last holder at the home has released it.
 */
export interface Line {
  /** Sends a JSON object to the handler of its `type`. It never rejects. */
  send (note: JsonObject & { type: string }): Promise<void>
  on (type: string, handler: (note: JsonObject) => void): void
  onClose (listener: () => void): void
  retain (): void
  release (): void
}

/** A request that another instance received. It has a line if that instance asked for one. */
export interface RelayedCaller {
  sent: SerializedRequest
  sink: ResponseSink
  line: Line | undefined
}

export interface StoredSession extends SessionAccess {
  readonly id: string
  /** JSON text that only the session reads. */
  readonly storedState: string
  readonly isBusy: boolean
}

export type SessionLocation =
  /** Unknown, ended, or someone else's. */
  | { at: 'nowhere' }
  /** It has no home, and this instance has no room. */
  | { at: 'homeless' }
  /** If `isAdopted`, it lived elsewhere until now, so a copy that is still here is stale. */
  | { at: 'here', storedState: string, isAdopted: boolean }
  | {
    at: 'peer'
    /** Resolves to false, with nothing run, if the session has moved on. `onLine` opens a line. */
    relay (caller: Caller, onLine?: (line: Line) => void): Promise<boolean>
  }

/** What a cluster asks of the sessions whose home is this instance. */
export interface SessionHost {
  readonly idleTimeout: number
  list (): StoredSession[]
  get (id: string): StoredSession | undefined
  /** Resolves to false, with nothing run, if the session is not served here. */
  serveRelayed (id: string, caller: RelayedCaller): Promise<boolean>
  /** Closes the copy here, without ending its session. */
  evict (id: string): void
}

/** One instance's way to the others. While that is cut, its promises reject with a refusal. */
export interface ClusterMember {
  /** False until the first connection, and from each outage until it has recovered. */
  readonly isUp: boolean
  /** Resolves after the first attempt to connect, whatever came of it. */
  start (): Promise<void>
  host (sessions: SessionHost): void
  /** Makes this instance the home of a session that has none, if it has room. */
  locate (id: string, access: SessionAccess, hasRoom: boolean): Promise<SessionLocation>
  /** Runs a look-up that can wait, in its turn, so that a flood of them holds up nothing else. */
  paced<Result> (lookUp: () => Promise<Result>): Promise<Result>
  /** Resolves to false if another instance has a record with that id. */
  create (session: StoredSession): Promise<boolean>
  update (session: StoredSession): Promise<void>
  remove (id: string): Promise<void>
  /** For a session that has already ended here: tries until it works. */
  removeSoon (id: string): void
  publish (event: ServerEvent): void
  /** Tells the other instances, and deletes the records, also of sessions that have no home. */
  endSessions (whose: OwnerFilter): Promise<void>
  leave (): Promise<void>
}

/** Keeps the servers on one store apart. One with no `value` is apart from none. */
export interface NameOfServer {
  readonly value: string | undefined
  /** False if it is only the name that every caller's server has had so far. */
  readonly isFixed: boolean
}

/** What other instances can ask of this one. */
export interface ClusterListener {
  readonly serverName?: NameOfServer
  onEvent (event: ServerEvent): void
  onEndSessions (whose: OwnerFilter): void
}

/** The inside of what `redisCluster` returns. Each endpoint joins by itself. */
export interface JoinableCluster extends Cluster {
  join (path: string, log: FastifyBaseLogger, listener: ClusterListener): ClusterMember
}
