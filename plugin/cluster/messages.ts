// What instances tell each other. Only those with the same kind of lease send to one another.
import type { JsonObject } from '../protocol/json.js'
import type { ResponseFrame } from '../http/sink.js'
import type { SerializedRequest } from '../sessions/caller.js'
import type { OwnerFilter } from '../sessions/cluster.js'
import type { ServerEvent } from '../sessions/notifier.js'

export const FORMAT = 1

/** The instance with the client chooses the `relay` number. */
export type ClusterMessage =
  | {
    type: 'request'
    relay: number
    epoch: string
    session: string
    exchange: SerializedRequest
    hasLine?: boolean
  }
  /** The client has left, so the home can stop sending. */
  | { type: 'drop', relay: number }
  | { type: 'part', relay: number, part: ResponseFrame }
  /** The session is not there, and nothing was run. */
  | { type: 'moved', relay: number }
  | { type: 'event', event: ServerEvent, server?: string }
  /** All up to the chunk with this number has left Redis. */
  | { type: 'ack', chunk: number }
  /** A `drain` is answered with `drained` once the client has read what came before. */
  | { type: 'drain', relay: number }
  | { type: 'drained', relay: number }
  /** One note on the line of a relay, or `null` to close that line. */
  | { type: 'note', relay: number, toHome: boolean, note: JsonObject | null }
  | { type: 'end-sessions', whose: OwnerFilter, server?: string }
  /** Asks the home of a session to write its record again. Every instance answers. */
  | { type: 'search', search: number, epoch: string, session: string, server: string }
  | { type: 'searched', search: number, isRestored: boolean }
  /** The record of the task with this id has changed. */
  | { type: 'task', task: string }

export type MessageOf<Type extends ClusterMessage['type']> = Extract<ClusterMessage, { type: Type }>

/** The JSON of a broadcast or an `ack`. Other releases read broadcasts, and skip unknown types. */
export interface PlainPayload {
  v: number
  from: string
  letters: ClusterMessage[]
}

/** What one PUBLISH to a single peer carries: a part of the lines of JSON that are its messages. */
export interface Chunk {
  number: number
  /** The chunk with the part before it, if it begins in the middle of a message. */
  continues?: number | undefined
  wantsAck?: boolean
  text: string
}

/** Another instance, with the epoch in which it was last seen. */
export interface Peer {
  id: string
  epoch: string
}
