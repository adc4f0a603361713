import type { RequestId } from '../../types/classify.js'
import type { CallOutcome } from '../../types/server.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import type { Line } from './cluster.js'

/** How a call ended. */
export interface CallReport {
  id: RequestId
  outcome: CallOutcome
  /** What was really thrown, whatever the client was told. */
  error: unknown
  /** The `clientInfo` of the session, from its home. */
  client?: unknown
}

/** Wants to know how each call of a request ends, even after its client has left. */
export interface CallWatcher {
  /** Says that reports are still to come, until `release` is called. */
  retain (): void
  release (): void
  report (report: CallReport): void
}

export function outcomeOfResult (result: JsonObject): CallOutcome {
  if (result.resultType === 'input_required') return 'input-required'
  return result.isError === true ? 'tool-error' : 'ok'
}

/** On a session's home, reports to the instance that received the request. */
export function reportOver (line: Line, client: unknown): CallWatcher {
  return {
    retain: () => line.retain(),
    release: () => line.release(),
    report: (report) => {
      line.send({ type: 'report', ...report, client, error: serializeError(report.error) })
    }
  }
}

/** On the instance that received a request, passes on what its session's home reports. */
export function takeReports (line: Line, watcher: CallWatcher): void {
  watcher.retain()
  line.onClose(() => watcher.release())
  line.on('report', (note) => {
    const error = isObject(note.error) ? Object.assign(new Error(), note.error) : undefined
    watcher.report({ ...note as unknown as CallReport, error })
  })
}

/** An error cannot travel, so another instance gets a copy of its plain fields. */
function serializeError (error: unknown): JsonObject | undefined {
  if (error === undefined) return undefined
  try {
    const { name, message = error, stack, code, statusCode } = objectOrEmpty(error)
    const fields = { name, message: String(message), stack, code, statusCode }
    return JSON.parse(JSON.stringify(fields)) as JsonObject
  } catch {
    return { message: 'A value that cannot be read' }
  }
}
