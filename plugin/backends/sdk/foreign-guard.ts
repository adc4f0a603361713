import type { JSONRPCResponse } from '@modelcontextprotocol/server'
import { refusal } from '../../classify/refusal.js'
import { Refused } from '../../endpoint/refuse.js'
import { INTERNAL_ERROR } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { isObject, objectOrEmpty } from '../../protocol/json.js'
import { isRequest } from '../../protocol/messages.js'
import { resultJson } from '../../protocol/results.js'
import type { Call } from '../../sessions/call.js'
import type { LegSettings } from '../../sessions/engine.js'
import type { Guard } from './build.js'
import { neverRejecting } from './never-rejecting.js'

export const RELATED_TASK_KEY = 'io.modelcontextprotocol/related-task'

/** Guards a server of which nothing is known but its messages, such as one of SDK 1.x. */
export class ForeignGuard implements Guard {
  constructor (
    server: { notification?: unknown, transport?: unknown },
    private readonly settings: Pick<LegSettings, 'log'>
  ) {
    if (typeof server.notification !== 'function') return
    server.notification = neverRejecting(server.notification.bind(server), server, settings.log)
  }

  check (message: unknown): void {
    if (!isRequest(message)) return
    const { params = {} } = message
    if (!isReadable(params)) {
      throw new Refused(refusal('invalid-message', 'The request\'s params/_meta is malformed.'))
    }
    const { protocolVersion, capabilities, clientInfo } = params
    const { name, version } = objectOrEmpty(clientInfo)
    const isComplete = isObject(capabilities) &&
      [protocolVersion, name, version].every((value) => typeof value === 'string')
    if (message.method === 'initialize' && !isComplete) throw incompleteInitialize()
  }

  dispatch (_call: Call, deliver: () => void): void {
    deliver()
  }

  respond (call: Call, response: JSONRPCResponse): void {
    if ('result' in response) return succeed(call, response.result)
    const { code, message, data } = objectOrEmpty(response.error)
    if (typeof code !== 'number' || typeof message !== 'string') {
      return call.fail(new Error('The server\'s response has neither a result nor a valid error.'))
    }
    // An SDK gives this code to whatever a handler throws, unless that has a number of its own.
    const wasThrown = code === INTERNAL_ERROR || (code >= 0 && code < 1000)
    call.fail(wasThrown ? new Error(message) : new JsonRpcError(code, message, data))
  }

  onError (error: unknown): void {
    logServerError(this.settings.log, error)
  }
}

/** Every SDK drops a message with any other params or result, and would never react to it. */
export function isReadable (fields: unknown): boolean {
  const { _meta = {} } = objectOrEmpty(fields)
  const { progressToken = 0, [RELATED_TASK_KEY]: task = { taskId: '' } } = objectOrEmpty(_meta)
  const isToken = typeof progressToken === 'string' || Number.isSafeInteger(progressToken)
  return isObject(fields) && isObject(_meta) && isToken &&
    typeof objectOrEmpty(task).taskId === 'string'
}

/** Most of what an SDK reports is a client's doing, such as a late response. */
export function logServerError (log: LegSettings['log'], error: unknown): void {
  log.info({ err: error }, 'MCP SDK reported an error')
}

export function succeed (call: Call, result: unknown): void {
  call.succeedWith(result, () => resultJson(result))
}

export function incompleteInitialize (): Refused {
  const needs = 'protocolVersion, capabilities, and clientInfo with name and version'
  return new Refused(refusal('invalid-params', `Invalid params: initialize needs ${needs}.`))
}
