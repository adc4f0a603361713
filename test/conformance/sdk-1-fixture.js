// Written on SDK 1.x alone. It knows nothing of the modern era, which it gets by translation.
import { Server } from '@modelcontextprotocol/sdk/server/index.js'
import * as types from '@modelcontextprotocol/sdk/types.js'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { sleep } from '../support/http.js'
import { text } from '../support/messages.js'
import { form, FORMS, fromTemplate, INPUTS, PROMPTS, RESOURCES, sample, strings, TEMPLATE, TOOLS, values } from './content.js'

const roots = { method: 'roots/list' }
const name = form(strings('name'))
const confirm = form({ type: 'object', properties: { ok: { type: 'boolean' } } })

const ask = (extra, request) => extra.sendRequest(request, types.ResultSchema)
/** Sends the requests together, and waits for all of their answers. */
const asking = (...requests) => async (extra) => text(`state-ok ${JSON.stringify(await Promise.all(requests.map((request) => ask(extra, request))))}`)
const notifying = (change, send) => async (_extra, server) => {
  fixture.notify[change]()
  await server[send]()
  return text('Sent')
}

/** These take the place of the tools that return `input_required`, which SDK 1.x does not have. */
const OWN_TOOLS = {
  test_missing_capability: asking(sample),
  test_sampling: asking(sample),
  test_streaming_elicitation: asking(name),
  test_input_required_result_elicitation: asking(name),
  test_input_required_result_sampling: asking(sample),
  test_input_required_result_list_roots: asking(roots),
  test_input_required_result_request_state: asking(confirm),
  test_input_required_result_tampered_state: asking(confirm),
  test_input_required_result_multiple_inputs: asking(name, sample, roots),
  test_input_required_result_multi_round: async (extra) => {
    await ask(extra, name)
    return asking(form(strings('color')))(extra)
  },
  test_input_required_result_capabilities: (extra, server) => {
    const { elicitation, sampling } = server.getClientCapabilities()
    return asking(...[elicitation && name, sampling && sample].filter(Boolean))(extra)
  },
  ...Object.fromEntries(Object.entries(FORMS).map(([name, schema]) => [name, asking(form(schema))])),
  test_tool_with_logging: async ({ sendNotification }) => {
    for (const data of values) {
      await sendNotification({ method: 'notifications/message', params: { level: 'info', data } })
      await sleep(50)
    }
    return text('Logged')
  },
  test_reconnection: async ({ closeSSEStream }) => {
    closeSSEStream?.()
    await sleep(100)
    return text('Reconnected')
  },
  // With a server for each call only `notify` reaches another request's stream, and on stdio only the server does.
  test_trigger_tool_change: notifying('toolsChanged', 'sendToolListChanged'),
  test_trigger_prompt_change: notifying('promptsChanged', 'sendPromptListChanged')
}

function callTool ({ name, _meta: { progressToken } = {} }, extra, server) {
  if (name in OWN_TOOLS) return OWN_TOOLS[name](extra, server)
  if (!(name in TOOLS)) throw new types.McpError(types.ErrorCode.InvalidParams, `Unknown tool: ${name}`)
  return TOOLS[name]({
    progress: async (progress, total) => {
      if (progressToken !== undefined) await extra.sendNotification({ method: 'notifications/progress', params: { progressToken, progress, total } })
    }
  })
}

async function getPrompt ({ name, arguments: args }, extra) {
  if (name !== 'test_input_required_result_prompt') return PROMPTS[name].get(args)
  await ask(extra, form(strings('context')))
  return PROMPTS.test_simple_prompt.get()
}

function readResource ({ uri }) {
  if (uri in RESOURCES) return { contents: [{ uri, ...RESOURCES[uri] }] }
  const id = /^test:\/\/template\/(\w+)\/data$/.exec(uri)?.[1]
  if (id === undefined) throw new types.McpError(-32002, 'Resource not found')
  return fromTemplate(uri, id)
}

// A low-level server, because `McpServer` of 1.x takes no JSON Schema, and two scenarios need one.
const HANDLERS = {
  ListTools: () => ({ tools: Object.keys({ ...TOOLS, ...OWN_TOOLS }).map((name) => ({ name, description: name, inputSchema: INPUTS[name] ?? { type: 'object' } })) }),
  CallTool: callTool,
  ListPrompts: () => ({ prompts: Object.entries(PROMPTS).map(([name, { args }]) => ({ name, description: name, arguments: args.map((name) => ({ name, required: true })) })) }),
  GetPrompt: getPrompt,
  ListResources: () => ({ resources: Object.keys(RESOURCES).map((uri) => ({ uri, name: uri, description: uri })) }),
  ListResourceTemplates: () => ({ resourceTemplates: [{ name: 'data', uriTemplate: TEMPLATE }] }),
  ReadResource: readResource,
  Subscribe: () => ({}),
  Unsubscribe: () => ({}),
  Complete: () => ({ completion: { values } })
}

const capabilities = { tools: { listChanged: true }, prompts: { listChanged: true }, resources: { subscribe: true }, logging: {}, completions: {} }

export function factory () {
  const server = new Server({ name: 'sdk-1-fixture', version: '1.0.0' }, { capabilities })
  for (const [request, handler] of Object.entries(HANDLERS)) {
    server.setRequestHandler(types[`${request}RequestSchema`], ({ params }, extra) => handler(params, extra, server))
  }
  return server
}

export const fixture = sdkServer(factory, { shared: false })
