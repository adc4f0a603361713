// What the conformance suite asks a server to offer, for both kinds of server.
import { createHmac, randomBytes } from 'node:crypto'
import { text } from '../support/messages.js'

// The suite checks that media is Base64 with a type, and does not decode it.
const image = { type: 'image', mimeType: 'image/png', data: btoa('image') }
const embedded = (uri) => ({ type: 'resource', resource: { uri, mimeType: 'text/plain', text: 'Embedded' } })
const line = (value) => text(value).content[0]
const said = (...contents) => ({ messages: contents.map((content) => ({ role: 'user', content })) })

export const strings = (...names) => ({ type: 'object', properties: Object.fromEntries(names.map((name) => [name, { type: 'string' }])), required: names })
export const form = (requestedSchema) => ({ method: 'elicitation/create', params: { message: 'Fill this in', requestedSchema } })
export const sample = { method: 'sampling/createMessage', params: { messages: said(line('Say something')).messages, maxTokens: 100 } }
const roots = { method: 'roots/list', params: {} }

const key = randomBytes(32)
const sign = (step) => `${step}.${createHmac('sha256', key).update(step).digest('hex')}`
export const isSigned = (state) => state === sign(state.split('.')[0])

/** Asks until every key has its answer. */
const asking = (inputRequests, result = text('state-ok'), step = 'asked') => ({ inputResponses }) =>
  Object.keys(inputRequests).every((name) => typeof inputResponses?.[name] === 'object')
    ? result
    : { resultType: 'input_required', inputRequests, requestState: sign(step) }

const name = form(strings('name'))
const confirm = form({ type: 'object', properties: { ok: { type: 'boolean' } } })

/** Handlers take `{ inputResponses, requestState, clientCapabilities, progress }`. */
export const TOOLS = {
  test_simple_text: () => text('Text'),
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [{ type: 'audio', mimeType: 'audio/wav', data: btoa('audio') }] }),
  test_embedded_resource: () => ({ content: [embedded('test://embedded-resource')] }),
  test_multiple_content_types: () => ({ content: [line('Text'), image, embedded('test://mixed')] }),
  test_error_handling: () => ({ ...text('This always fails'), isError: true }),
  test_logging_tool: () => text('Nothing to log'),
  test_tool_with_progress: async ({ progress }) => {
    for (const done of [0, 50, 100]) {
      await progress(done, 100)
      await new Promise((resolve) => setTimeout(resolve, 50))
    }
    return text('Done')
  },
  test_missing_capability: asking({ sample }),
  test_sampling: asking({ sample }),
  test_streaming_elicitation: asking({ name }),
  test_input_required_result_elicitation: asking({ user_name: name }),
  test_input_required_result_sampling: asking({ capital_question: sample }),
  test_input_required_result_list_roots: asking({ client_roots: roots }),
  test_input_required_result_request_state: asking({ confirm }),
  test_input_required_result_tampered_state: asking({ confirm }),
  test_input_required_result_multiple_inputs: asking({ user_name: name, greeting: sample, client_roots: roots }),
  test_input_required_result_multi_round: (context) => {
    const second = asking({ step2: form(strings('color')) }, undefined, 'second')(context)
    return context.requestState?.startsWith('second') ? second : asking({ step1: name }, second)(context)
  },
  test_input_required_result_capabilities: (context) => {
    const { elicitation, sampling } = context.clientCapabilities
    return asking({ ...(elicitation && { name }), ...(sampling && { sample }) })(context)
  },
  test_headers: () => text('The headers agree'),
  json_schema_2020_12_tool: () => text('Valid')
}

export const values = ['one', 'two', 'three']
// The suite answers with these values, whatever a form offers.
const options = ['option1', 'option2']
const titled = ['value1', 'value2'].map((value) => ({ const: value, title: value.toUpperCase() }))

/** What the tools of these names ask the user to fill in. */
export const FORMS = {
  test_elicitation: strings('username', 'email'),
  test_elicitation_sep1034_defaults: {
    type: 'object',
    properties: {
      name: { type: 'string', default: 'John Doe' },
      age: { type: 'integer', default: 30 },
      score: { type: 'number', default: 95.5 },
      status: { type: 'string', enum: ['active', 'inactive', 'pending'], default: 'active' },
      verified: { type: 'boolean', default: true }
    }
  },
  test_elicitation_sep1330_enums: {
    type: 'object',
    properties: {
      untitledSingle: { type: 'string', enum: options },
      titledSingle: { type: 'string', oneOf: titled },
      legacyEnum: { type: 'string', enum: ['opt1', 'opt2'], enumNames: options },
      untitledMulti: { type: 'array', items: { type: 'string', enum: options } },
      titledMulti: { type: 'array', items: { anyOf: titled } }
    }
  }
}

export const INPUTS = {
  test_headers: { type: 'object', properties: { region: { type: 'string', 'x-mcp-header': 'Region' } } },
  json_schema_2020_12_tool: {
    $schema: 'https://json-schema.org/draft/2020-12/schema',
    type: 'object',
    $defs: { address: { $anchor: 'addressDef', ...strings('street', 'city') } },
    properties: { ...strings('name', 'contactMethod', 'phone', 'email').properties, address: { $ref: '#/$defs/address' } },
    allOf: [{ anyOf: [{ required: ['phone'] }, { required: ['email'] }] }],
    if: { properties: { contactMethod: { const: 'phone' } } },
    then: { required: ['phone'] },
    else: { required: ['email'] },
    additionalProperties: false
  }
}

export const PROMPTS = {
  test_simple_prompt: { args: [], get: () => said(line('A prompt')) },
  test_prompt_with_arguments: { args: ['arg1', 'arg2'], get: ({ arg1, arg2 }) => said(line(`${arg1} and ${arg2}`)) },
  test_prompt_with_embedded_resource: { args: ['resourceUri'], get: ({ resourceUri }) => said(embedded(resourceUri)) },
  test_prompt_with_image: { args: [], get: () => said(image) },
  test_input_required_result_prompt: { args: [], get: (_args, context) => asking({ user_context: form(strings('context')) }, said(line('Thanks')))(context) }
}

export const RESOURCES = {
  'test://static-text': { mimeType: 'text/plain', text: 'Text' },
  'test://static-binary': { mimeType: image.mimeType, blob: image.data },
  'test://watched-resource': { mimeType: 'text/plain', text: 'Watched' }
}

export const TEMPLATE = 'test://template/{id}/data'
export const fromTemplate = (uri, id) => ({ contents: [{ uri, mimeType: 'application/json', text: JSON.stringify({ id }) }] })
