import { refusal } from '../../classify/refusal.js'
import { Refused } from '../../endpoint/refuse.js'
import { isObject, objectOrEmpty } from '../../protocol/json.js'
import { isRequest } from '../../protocol/messages.js'
import { RELATED_TASK_KEY } from '../../protocol/meta.js'

/** Throws a refusal for a request that no SDK would answer. */
export function checkMessage (message: unknown): void {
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

/** Every SDK drops a message with any other params, and would never react to it. */
function isReadable (fields: unknown): boolean {
  const { _meta = {} } = objectOrEmpty(fields)
  const { progressToken = 0, [RELATED_TASK_KEY]: task = { taskId: '' } } = objectOrEmpty(_meta)
  const isToken = typeof progressToken === 'string' || Number.isSafeInteger(progressToken)
  return isObject(fields) && isObject(_meta) && isToken &&
    typeof objectOrEmpty(task).taskId === 'string'
}

export function incompleteInitialize (): Refused {
  const needs = 'protocolVersion, capabilities, and clientInfo with name and version'
  return new Refused(refusal('invalid-params', `Invalid params: initialize needs ${needs}.`))
}
