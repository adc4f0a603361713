// A stateless engine can run a call on any instance. So a session's home hands a relayed call back
// to the instance that received it, where its Fastify request is. The home still keeps the call's
// events for resumption, hears of its cancellation, and asks the client for input.

import type { RequestId } from '../../types/classify.js'
import { Refused } from '../endpoint/refuse.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { requestIds, type RpcRequest } from '../protocol/messages.js'
import { interrupted, type MessageFrame } from '../http/sink.js'
import { CallGroup, type CallSink, type ServerResponse } from './call-group.js'
import type { Call, ClientSettings } from './call.js'
import type { LocalCaller } from './caller.js'
import type { Line } from './cluster.js'
import type { Connection } from './engine.js'
import type { SessionContext } from './session.js'
import { type CallWatcher, takeReports } from './watcher.js'

/** Notifications beyond this many characters on their way to the home are dropped. */
const MAX_UNSENT = 8 * 2 ** 20

const RECEIVER_LOST = interrupted('The instance that ran this call stopped, or cannot be reached.')
const LINE_LOST = interrupted('This instance or the home of the session stopped, or was cut off.')

/** The notes of one call have its request id in their type, which is unique within its POST. */
function noteType (kind: 'sent' | 'abort', { id }: RpcRequest): string {
  return `${kind}:${JSON.stringify(id)}`
}

/** On the home: has the receiver run the handler once, and passes on what it sends. */
export function runAtReceiver (call: Call): void {
  const { caller: { line }, params, session } = call
  if (line === undefined) throw new Error('An instance with another kind of server relayed a call.')
  const message = { ...call.message, params }
  const { revision, capabilities, logLevel } = session as ClientSettings
  // The call's first round holds the line until the call ends.
  if (call.onEnd === undefined) {
    const { code, message } = RECEIVER_LOST.body.error
    call.onEnd = () => setImmediate(() => line.release())
    line.retain()
    line.onClose(() => call.fail(new JsonRpcError(code, message)))
  }
  call.onAbort = () => line.send({ type: noteType('abort', message) })
  line.on(noteType('sent', message), (note) => takeMessage(call, note.id, note.json as string))
  line.send({ type: 'run', message, session: { revision, capabilities, logLevel } })
}

/** A response has an `id`. */
function takeMessage (call: Call, id: unknown, json: string): void {
  if (id === undefined) {
    call.send(json)
    return
  }
  const { result, error } = JSON.parse(json) as Omit<ServerResponse, 'frame'>
  if (result !== undefined) return call.succeed(JSON.stringify(result), result)
  const { code, message, data } = error as unknown as JsonRpcError
  call.fail(new JsonRpcError(code, message, data))
}

/** What the receiver of a request does with a line to the session's home, if it needs one. */
export function useOfLine (
  caller: LocalCaller, context: SessionContext
): ((line: Line) => void) | undefined {
  const runsHere = context.engine.isStateless && requestIds(caller.sent.body).length > 0
  if (!runsHere && caller.watcher === undefined) return undefined
  return (line) => {
    const watcher = runsHere ? runForHome(line, caller, context) : caller.watcher
    if (watcher !== undefined) takeReports(line, watcher)
  }
}

/**
 * On the receiver: runs what the home hands back. It returns the watcher for the home's reports,
 * which puts the error that was really thrown here in place of the home's copy.
 */
function runForHome (
  line: Line, caller: LocalCaller, { engine, leg, activity }: SessionContext
): CallWatcher | undefined {
  const { watcher } = caller
  const errors = new Map<RequestId, unknown>()
  /** The latest run of each call. */
  const runs = new Map<RequestId, CallGroup>()
  const sink = sinkToHome(line, caller)
  line.onClose(() => {
    for (const [id, group] of runs) {
      group.abort()
      // This counts only for a call whose end the home has not reported.
      watcher?.report({ id, outcome: 'error', error: new Refused(LINE_LOST) })
      activity.end()
    }
  })
  line.on('run', (note) => {
    const message = note.message as RpcRequest
    const connection = engine.open(leg, caller) as Connection
    const target = {
      call (call: Call) {
        call.session = note.session as ClientSettings
        connection.call(call)
      },
      receive: connection.receive,
      ended: (call: Call) => errors.set(message.id, call.error)
    }
    const group = new CallGroup(target, leg, { ...caller, watcher: undefined }, sink(message))
    line.on(noteType('abort', message), () => group.abort())
    // A call lasts beyond a run: while the client is asked, and until the home has its result.
    if (!runs.has(message.id)) activity.begin()
    runs.set(message.id, group)
    group.run([message], () => {})
  })
  return watcher && {
    retain: () => watcher.retain(),
    release: () => watcher.release(),
    report: (report) => watcher.report({ ...report, error: errors.get(report.id) ?? report.error })
  }
}

function sinkToHome (line: Line, caller: LocalCaller): (message: RpcRequest) => CallSink {
  let unsent = 0
  let lastSend: Promise<void> | undefined
  return (message) => ({
    put (frame) {
      const { id, json } = frame.type === 'refusal'
        ? { id: message.id, json: JSON.stringify(frame.refusal.body) }
        : frame as MessageFrame
      if (id === undefined && unsent > MAX_UNSENT) return
      unsent += json.length
      const note = { type: noteType('sent', message), id, json }
      lastSend = line.send(note).then(() => { unsent -= json.length })
    },
    async drained () {
      await lastSend
      await caller.sink.drained()
    }
  })
}
