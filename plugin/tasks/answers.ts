// https://github.com/modelcontextprotocol/ext-tasks/blob/main/specification/draft/tasks.md#task-update-requests

import { ELICIT_ACTIONS } from '../protocol/input-requests.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { invalidParams } from '../protocol/params.js'
import { continued, openTaskOf, type TaskRecord } from './record.js'

/** Throws unless the content of an accepted elicitation fits the schema that was kept for it. */
export type CheckForm = (content: JsonObject, schema: object) => unknown

/** What a task can ask of its client, each with a test of the answer. */
export const ANSWER_TESTS = new Map<unknown, (answer: JsonObject) => boolean>([
  ['elicitation/create', ({ action, content }) =>
    ELICIT_ACTIONS.includes(action) && isObject(content ?? {})],
  ['sampling/createMessage', ({ role, model, content }) =>
    typeof role === 'string' && typeof model === 'string' && content instanceof Object],
  ['roots/list', ({ roots }) =>
    Array.isArray(roots) && roots.every((root) => typeof objectOrEmpty(root).uri === 'string')]
])

/** Takes the answers to open questions and ignores any other. If one is wrong, it takes none. */
export function answered (
  record: TaskRecord, responses: JsonObject, checkForm: CheckForm | undefined
): TaskRecord | undefined {
  const task = openTaskOf(record)
  const { inputRequests = {} } = task
  const keys = Object.keys(inputRequests).filter((key) => Object.hasOwn(responses, key))
  if (keys.length === 0) return undefined
  const { maxSize, forms } = record.state
  const given = Object.fromEntries(keys.map((key) => [key, objectOrEmpty(responses[key])]))
  if (Buffer.byteLength(JSON.stringify(given)) > maxSize) {
    throw invalidParams(`params/inputResponses must have at most ${maxSize} bytes`)
  }
  for (const [key, answer] of Object.entries(given)) {
    const { method } = inputRequests[key] as JsonObject
    if (ANSWER_TESTS.get(method)?.(answer) !== true) {
      throw invalidParams(`params/inputResponses/${key} must be a result of ${method}`)
    }
    const form = answer.action === 'accept' && forms?.[key]
    if (isObject(form)) checkForm?.(objectOrEmpty(answer.content), form)
    delete inputRequests[key]
  }
  const answers = { ...record.state.answers, ...given }
  return continued(record, { ...task, inputRequests }, { answers })
}
