import { INTERNAL_ERROR } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { CALL_OVERHEAD, heldBytes } from '../limits/weight.js'
import type { Call } from './call.js'
import { ClientRequests } from './client-requests.js'
import type { Connection } from './engine.js'
import { runAtReceiver } from './run-at-receiver.js'
import type { SessionState } from './state.js'

/** A handler that still wants input after so many answers is in a loop. */
const MAX_ROUNDS = 25

/** The JSON of a call's params, or a copy of them. */
type Snapshot = string | JsonObject

/**
 * Gives a session to an engine that keeps nothing between calls. It does for the handshake era what
 * a modern client does by itself: it answers `input_required`, and sends the request again.
 */
export class StatelessSession implements Connection {
  #requests: ClientRequests | undefined

  constructor (private readonly engine: Connection, private readonly state: SessionState) {}

  call (call: Call): void {
    let rounds = 0
    const sent = snapshotOf(call.params)
    call.session = this.state
    call.onInputRequired = (result) => {
      this.#retry(call, sent, result, ++rounds).catch((error: unknown) => call.fail(error))
    }
    this.#run(call)
  }

  receive (message: JsonObject): void {
    if (message.method === undefined) this.#requests?.receive(message)
  }

  close (): void {}

  #run (call: Call): void {
    if (call.caller.request === undefined) runAtReceiver(call)
    else this.engine.call(call)
  }

  async #retry (call: Call, snapshot: Snapshot, result: JsonObject, round: number): Promise<void> {
    if (round > MAX_ROUNDS) {
      throw new JsonRpcError(INTERNAL_ERROR, `The call asked for input ${MAX_ROUNDS} times.`)
    }
    const sent = typeof snapshot === 'string' ? snapshot : JSON.stringify(snapshot)
    this.#requests ??= new ClientRequests()
    // The last run's copy of the params need not stay while the user thinks.
    call.params = objectOrEmpty(call.message.params)
    const size = CALL_OVERHEAD + heldBytes(sent) + heldBytes(JSON.stringify(result))
    const answers = await this.#requests.gather(call, objectOrEmpty(result.inputRequests), size)
    if (call.isAborted || call.isOver) return
    // A modern client that was asked nothing sends no `inputResponses`.
    const inputResponses = Object.keys(answers).length > 0 ? answers : undefined
    call.params = { ...JSON.parse(sent), inputResponses, requestState: result.requestState }
    this.#run(call)
  }
}

/**
 * A handler may change its arguments, and its next run must get them as they were sent. Most calls
 * have a few plain values, which are far cheaper to copy than to serialize.
 */
function snapshotOf (params: JsonObject): Snapshot {
  const copy = { ...params }
  for (const key in copy) {
    const field = copy[key]
    if (isScalar(field)) continue
    if (!isObject(field) || !Object.values(field).every(isScalar)) return JSON.stringify(params)
    copy[key] = { ...field }
  }
  return copy
}

function isScalar (value: unknown): boolean {
  return typeof value !== 'object' || value === null
}
