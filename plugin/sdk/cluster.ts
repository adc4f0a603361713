import type { ServerEvent } from '@modelcontextprotocol/server'
import type { FastifyBaseLogger } from 'fastify'
import type { Sink } from '../answer/sink.js'
import type { Exchange } from './exchange.js'

/** A session, as a cluster stores it. */
export interface Stored {
  readonly id: string
  readonly owner: string
  /** JSON text that only the session reads. */
  readonly state: string
}

/** Where a session lives. */
export type Place =
  /** Unknown, ended, or someone else's. */
  | { at: 'nowhere' }
  /** It has no home, and this instance has no room. */
  | { at: 'homeless' }
  /** `adopted`: it lived elsewhere until now, so a copy that this instance still has is stale. */
  | { at: 'here', state: string, adopted: boolean }
  /** `relay` resolves to false if the session has moved on and nothing was run. */
  | { at: 'peer', relay (exchange: Exchange, sink: Sink): Promise<boolean> }

/** What a cluster asks of the sessions whose home is this instance. */
export interface Home {
  readonly idleTimeout: number
  list (): Array<Stored & { readonly isBusy: boolean }>
  /** Resolves to false, with nothing run, if the session is not served here. */
  serveRelayed (id: string, exchange: Exchange, sink: Sink): Promise<boolean>
  /** Forgets a copy without ending its session. */
  evict (id: string): void
}

/** One instance's way to the others. While they cannot be reached, its promises reject with a refusal. */
export interface Member {
  /** Resolves after the first attempt to connect, whatever came of it. */
  start (): Promise<void>
  host (home: Home): void
  /** Makes this instance the home of a session that has none, if it has room. */
  locate (id: string, owner: string, hasRoom: boolean): Promise<Place>
  create (session: Stored): Promise<void>
  update (session: Stored): Promise<void>
  remove (id: string): Promise<void>
  /** For a session that has already ended here: tries until it works. */
  removeSoon (id: string): void
  publish (event: ServerEvent): void
  leave (): Promise<void>
}

export type Join = (path: string, log: FastifyBaseLogger, onEvent: (event: ServerEvent) => void) => Member
