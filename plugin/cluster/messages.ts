// What instances tell each other. Only those with the same kind of lease send to one another.
import type { Refusal } from '../../types/classify.js'
import type { OwnerFilter } from '../call/caller.js'
import type { ServerEvent } from '../protocol/events.js'

export const FORMAT = 1

/** What goes over a channel. One with a `request` number wants a reply. */
export type Letter =
  | { type: string, data?: unknown, request?: number }
  | { reply: number, data?: unknown, refusal?: Refusal }

export type ClusterMessage =
  /** The instance with the client chooses the number of the `channel`. */
  | { type: 'open', channel: number, epoch: string, session: string, data: unknown }
  | { type: 'letter', channel: number, toHome: boolean, letter: Letter }
  | { type: 'event', event: ServerEvent, server?: string }
  /** All up to the chunk with this number has left Redis. */
  | { type: 'ack', chunk: number }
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
