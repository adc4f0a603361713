import { setTimeout as sleep } from 'node:timers/promises'
import type { FastifyRequest } from 'fastify'
import type { SessionOptions } from '../../types/sdk.js'
import type { Answer } from '../answer/answer.js'
import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'
import { objectOrEmpty } from '../protocol/json.js'
import { idOf } from '../protocol/messages.js'
import { type Blueprint, Connection } from './connection.js'
import { type Caller, type Exchange, SESSION_HEADER } from './exchange.js'
import { failLostCalls, pendingCallsField } from './lost-calls.js'
import type { Sessions } from './sessions.js'
import { Transport } from './transport.js'

const REATTACH_MS = 250

export type Serve = (exchange: Exchange, answer: Answer) => Promise<void>

/** A server for each POST. Nothing else can cancel its calls, so a disconnect does. */
export function serveWithoutSessions (blueprint: Blueprint): Serve {
  return async (exchange, answer) => {
    const caller = callerFor(answer)
    const connection = await Connection.open(blueprint, new Transport(undefined, false), exchange, caller)
    try {
      if (answer.isOpen) await connection.serve(exchange, caller)
    } finally {
      await connection.transport.close()
    }
  }
}

export function serveWithSessions (sessions: Sessions, options: SessionOptions, clustered: boolean): Serve {
  return async (exchange, answer) => {
    const caller = callerFor(answer)
    const owner = await ownerOf(caller.request, options)
    const id = exchange.headers[SESSION_HEADER]
    if (id === undefined) {
      if (objectOrEmpty(exchange.body).method === 'initialize' && idOf(exchange.body) !== undefined) return sessions.begin(owner, exchange, caller)
      throw new Refused(refusal('missing-session', 'The Mcp-Session-Id header is missing. Send initialize first, and repeat the id from its answer.'))
    }
    if (exchange.method !== 'GET') {
      if (clustered) answer.eventFields = pendingCallsField
      return sessions.serve(id, owner, exchange, caller)
    }
    answer.standing = true
    if (clustered && failLostCalls(answer)) return
    // Official clients give up on a GET stream after two tries. So an open one stays open, and follows its session.
    while (answer.isOpen) {
      try {
        return await sessions.serve(id, owner, exchange, caller)
      } catch (error) {
        if (!(error instanceof Refused && error.statusCode === 503 && answer.isStreaming)) throw error
        await sleep(REATTACH_MS)
      }
    }
  }
}

function callerFor (answer: Answer): Required<Caller> {
  const { request, log } = answer.reply
  return { sink: answer, log, request }
}

async function ownerOf (request: FastifyRequest, { owner }: SessionOptions): Promise<string> {
  if (owner === undefined) return ''
  const name = await owner(request)
  // Callers with no name would share their sessions.
  if (typeof name !== 'string' || name === '') throw new Error('sessions.owner must return a string that is not empty.')
  return name
}
