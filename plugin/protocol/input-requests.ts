// A modern server asks its client for input by answering `input_required`, and the client retries.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/mrtr

import { MISSING_CAPABILITY } from './codes.js'
import { JsonRpcError } from './json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from './json.js'
import { invalidParams } from './params.js'

export const METHODS_THAT_MAY_ASK = ['tools/call', 'prompts/get', 'resources/read']
export const ELICIT_ACTIONS: unknown[] = ['accept', 'decline', 'cancel']
const FIELD_TYPES: unknown[] = ['string', 'number', 'integer', 'boolean', 'array']

/** What a modern client can be asked, each with a test of the answer and what that wants. */
const ANSWERS = new Map<unknown, [test: (answer: JsonObject) => boolean, expected: string]>([
  ['elicitation/create', [
    ({ action, content }) => ELICIT_ACTIONS.includes(action) && isObject(content ?? {}),
    'an action of "accept", "decline" or "cancel"'
  ]],
  ['sampling/createMessage', [
    ({ role, model, content }) =>
      typeof role === 'string' && typeof model === 'string' && content instanceof Object,
    'a role, a model and content'
  ]],
  ['roots/list', [
    ({ roots }) =>
      Array.isArray(roots) && roots.every((root) => typeof objectOrEmpty(root).uri === 'string'),
    'roots that each have a uri'
  ]]
])

export function isInputMethod (method: unknown): boolean {
  return ANSWERS.has(method)
}

/** Throws for a request that no client could read, which is the mistake of the code that asks. */
export function checkRequests (requests: Array<{ method?: unknown, params?: unknown }>): void {
  for (const { method, params = {} } of requests) {
    if (!isInputMethod(method)) {
      throw new Error(`A server can ask only for ${[...ANSWERS.keys()].join(', ')}.`)
    }
    if (!isObject(params) || !hasItsParams(method, params)) {
      throw new Error(`The params of ${String(method)} are not those that the protocol wants.`)
    }
  }
}

function hasItsParams (method: unknown, params: JsonObject): boolean {
  const { messages, maxTokens, message, mode, url, requestedSchema } = params
  if (method === 'roots/list') return true
  if (method !== 'elicitation/create') return Array.isArray(messages) && Number.isInteger(maxTokens)
  if (typeof message !== 'string') return false
  if (mode === 'url') return URL.canParse(url as string)
  const { type, properties } = objectOrEmpty(requestedSchema)
  return type === 'object' && isObject(properties) &&
    Object.values(properties).every((field) => FIELD_TYPES.includes(objectOrEmpty(field).type))
}

/** The answers to these questions, with any other left out. Throws if one has the wrong shape. */
export function checkAnswers (
  questions: Array<[key: string, { method?: unknown }]>, inputResponses: unknown = {}
): Array<[key: string, answer: JsonObject]> {
  if (!isObject(inputResponses)) throw invalidParams('params/inputResponses must be object')
  const answered = questions.filter(([key]) => Object.hasOwn(inputResponses, key))
  return answered.map(([key, { method }]) => {
    const answer = objectOrEmpty(inputResponses[key])
    const [test, expected] = ANSWERS.get(method) ?? []
    if (test?.(answer) === true && isObject(answer._meta ?? {})) return [key, answer]
    throw invalidParams(`params/inputResponses/${key} must be a result of ${String(method)}. ` +
      `It must hold ${expected}`)
  })
}

/** The error for requests that need a capability which the client has not declared, if any do. */
export function missingCapability (
  requests: Array<{ method?: unknown, params?: unknown }>, clientCapabilities: JsonObject = {}
): JsonRpcError | undefined {
  const requiredCapabilities: JsonObject = {}
  for (const { method, params } of requests) {
    const capability = String(method).split('/')[0] as string
    const declared = clientCapabilities[capability]
    const feature = featureOf(capability, objectOrEmpty(params), objectOrEmpty(declared))
    if (feature !== undefined && objectOrEmpty(declared)[feature] === undefined) {
      requiredCapabilities[capability] = { [feature]: {} }
    } else if (!isObject(declared)) {
      requiredCapabilities[capability] ??= {}
    }
  }
  const missing = Object.keys(requiredCapabilities).join(', ')
  if (missing === '') return undefined
  const message = `The client lacks a capability that this request needs: ${missing}`
  return new JsonRpcError(MISSING_CAPABILITY, message, { requiredCapabilities })
}

/**
 * The part of a capability that a request needs, if any. A client that declares `elicitation` and
 * names no mode supports forms.
 * https://modelcontextprotocol.io/specification/2026-07-28/client/elicitation#capabilities
 */
function featureOf (
  capability: string, params: JsonObject, declared: JsonObject
): string | undefined {
  if (capability === 'sampling') {
    // https://modelcontextprotocol.io/specification/2026-07-28/client/sampling#tools-in-sampling
    return params.tools === undefined && params.toolChoice === undefined ? undefined : 'tools'
  }
  if (params.mode === 'url') return 'url'
  return declared.url === undefined ? undefined : 'form'
}
