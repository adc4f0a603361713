// https://github.com/modelcontextprotocol/ext-tasks/blob/main/specification/draft/tasks.md#task-update-requests

import { checkAnswers } from '../protocol/input-requests.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { invalidParams } from '../protocol/params.js'
import { continued, openTaskOf, type TaskRecord } from './record.js'

/** Throws unless the content of an accepted elicitation fits the schema that was kept for it. */
export type CheckForm = (content: JsonObject, schema: object) => unknown

/** Takes the answers to open questions and ignores any other. If one is wrong, it takes none. */
export function answered (
  record: TaskRecord, responses: JsonObject, checkForm: CheckForm | undefined
): TaskRecord | undefined {
  const task = openTaskOf(record)
  const { inputRequests = {} } = task
  const given = Object.fromEntries(checkAnswers(Object.entries(inputRequests), responses))
  if (Object.keys(given).length === 0) return undefined

  const { maxSize, forms } = record.state
  if (Buffer.byteLength(JSON.stringify(given)) > maxSize) {
    throw invalidParams(`params/inputResponses must have at most ${maxSize} bytes`)
  }
  for (const [key, answer] of Object.entries(given)) {
    const form = answer.action === 'accept' && forms?.[key]
    if (isObject(form)) checkForm?.(objectOrEmpty(answer.content), form)
    delete inputRequests[key]
  }
  const answers = { ...record.state.answers, ...given }
  return continued(record, { ...task, inputRequests }, { answers })
}
