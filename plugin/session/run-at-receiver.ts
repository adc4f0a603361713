// A stateless engine can run a call on any instance. So a session's home hands a relayed call back
// to the instance that received it, where its Fastify request is. The home still keeps the call's
// events for resumption, hears of its cancellation, and asks the client for input.

import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { requestIds, type RpcRequest } from '../protocol/messages.js'
import { interrupted, type MessageFrame } from '../response/sink.js'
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
  const errors = new Map<unknown, unknown>()
  const running = new Set<CallGroup>()
  const sink = sinkToHome(line, caller)
  line.onClose(() => running.forEach((group) => group.abort()))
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
    running.add(group)
    activity.begin()
    group.run([message], () => {
      running.delete(group)
      activity.end()
    })
  })
  const { watcher } = caller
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
