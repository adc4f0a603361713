// https://github.com/modelcontextprotocol/ext-tasks/blob/main/specification/draft/tasks.md

import { MISSING_CAPABILITY } from './codes.js'
import { JsonRpcError } from './json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from './json.js'
import { CAPABILITIES_KEY } from './meta.js'

export const TASKS_EXTENSION = 'io.modelcontextprotocol/tasks'

/** Whether the modern request with these params says that its client can follow a task. */
export function declaresTasks ({ _meta }: JsonObject): boolean {
  const { extensions } = objectOrEmpty(objectOrEmpty(_meta)[CAPABILITIES_KEY])
  return isObject(objectOrEmpty(extensions)[TASKS_EXTENSION])
}

export function needsTasks (): JsonRpcError {
  const message = 'This request needs a client of revision 2026-07-28 or later that declares ' +
    `the extension ${TASKS_EXTENSION}.`
  const requiredCapabilities = { extensions: { [TASKS_EXTENSION]: {} } }
  return new JsonRpcError(MISSING_CAPABILITY, message, { requiredCapabilities })
}
