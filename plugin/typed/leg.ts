import type { FastifyReply, RouteHandlerMethod } from 'fastify'
import type { Era } from '../../types/classify.js'
import type { Answer } from '../answer/answer.js'
import type { InFlight } from '../answer/in-flight.js'
import { refusal } from '../classify/refusal.js'
import { NOT_A_MESSAGE } from '../endpoint/gates.js'
import { refuse, Refused, sendJson } from '../endpoint/refuse.js'
import { idOf, kindOf, type RpcRequest } from '../protocol/messages.js'
import { ASSUMED_REVISION } from '../protocol/revisions.js'
import { attempt, Call } from './call.js'
import { checkRetry } from './input-required.js'
import type { Registry } from './registry.js'
import type { Encoded, Wire } from './wire.js'

const BATCH_REVISION = '2025-03-26'

type Outcome = Encoded | Refused

/** The POST handler of one era. A handler that answers at once costs no promise, stream or listener. */
export function serve (era: Era, revisions: readonly string[], registry: Registry, wire: Wire, inFlight: InFlight): RouteHandlerMethod {
  function run (call: Call): Outcome | Promise<Outcome> {
    return attempt<Outcome>(() => {
      checkRetry(call)
      return registry.run(call, revisions)
    }, (result) => wire.result(call, result), (error) => wire.error(call, error))
  }

  function serveOne (reply: FastifyReply, message: RpcRequest): void {
    let answer: Answer | undefined
    const open = (): Answer => (answer ??= inFlight.open(reply))
    const call = new Call(reply.request, era, message, open)
    const outcome = run(call)
    if (outcome instanceof Promise || answer !== undefined || outcome instanceof Refused) {
      deliver(open(), call, outcome, true)
      return
    }
    call.isOver = true
    sendJson(reply, outcome.status, outcome.json)
  }

  function serveBatch (reply: FastifyReply, messages: unknown[]): void {
    const answer = inFlight.open(reply)
    const calls = messages.filter((message) => kindOf(message) === 'request').map((message) => new Call(reply.request, era, message as RpcRequest, () => answer))
    Promise.all(calls.map((call) => deliver(answer, call, run(call), false))).then(() => answer.put({ type: 'end' }))
  }

  return ({ body, mcpVersion }, reply) => {
    if (!inFlight.admits(reply)) return
    const kind = kindOf(body)
    if (kind === 'request') return serveOne(reply, body as RpcRequest)
    if (kind !== 'invalid') return serveBatch(reply, [])
    if (!Array.isArray(body) || body.some((message) => kindOf(message) === 'invalid')) {
      return refuse(reply, refusal('invalid-message', NOT_A_MESSAGE, idOf(body)))
    }
    if ((mcpVersion ?? ASSUMED_REVISION) === BATCH_REVISION) return serveBatch(reply, body)
    refuse(reply, refusal('batch-not-allowed', `Only revision ${BATCH_REVISION} has batches. Send one message in each POST.`))
  }
}

async function deliver (answer: Answer, call: Call, pending: Outcome | Promise<Outcome>, isLast: boolean): Promise<void> {
  const outcome = await pending
  call.isOver = true
  if (outcome instanceof Refused) return answer.put({ type: 'refusal', refusal: outcome.refusal })
  answer.status = outcome.status
  answer.put({ type: 'message', id: call.message.id, json: outcome.json })
  if (isLast) answer.put({ type: 'end' })
}
