import { fromJsonSchema, inputRequired, McpServer, ResourceTemplate } from '@modelcontextprotocol/server'
import { TasksExtension } from '@modelcontextprotocol/server/ext/tasks'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { sleep } from '../support/http.js'
import { CAPABILITIES, text } from '../support/messages.js'
import { form, FORMS, fromTemplate, INPUTS, isSigned, PROMPTS, RESOURCES, strings, TEMPLATE, TOOLS, values } from './content.js'
import { addSdkTasks } from './tasks.js'

const contextOf = ({ mcpReq }) => ({
  inputResponses: mcpReq.inputResponses,
  requestState: mcpReq.requestState(),
  clientCapabilities: mcpReq.envelope?.[CAPABILITIES],
  progress: async (progress, total) => {
    const progressToken = mcpReq._meta?.progressToken
    if (progressToken !== undefined) await mcpReq.notify({ method: 'notifications/progress', params: { progressToken, progress, total } })
  }
})

const sending = (request) => async ({ mcpReq }) => {
  if (mcpReq.envelope === undefined) return text(JSON.stringify(await mcpReq.send(request)))
  return mcpReq.inputResponses ? text(JSON.stringify(mcpReq.inputResponses.form)) : inputRequired({ inputRequests: { form: request } })
}
const notifying = (change) => () => {
  fixture.notify[change]()
  return text('Sent')
}

/** Tools that need a session or a subscription. */
const SDK_TOOLS = {
  test_tool_with_logging: async ({ mcpReq }) => {
    for (const step of values) {
      await mcpReq.log('info', step)
      await sleep(50)
    }
    return text('Logged')
  },
  ...Object.fromEntries(Object.entries(FORMS).map(([name, schema]) => [name, sending(form(schema))])),
  test_reconnection: async ({ http }) => {
    http?.closeSSE?.()
    await sleep(100)
    return text('Reconnected')
  },
  test_trigger_tool_change: notifying('toolsChanged'),
  test_trigger_prompt_change: notifying('promptsChanged')
}

const anything = fromJsonSchema({ type: 'object' })
const inputs = Object.fromEntries(Object.entries(INPUTS).map(([name, schema]) => [name, fromJsonSchema(schema)]))

function verify (state) {
  if (!isSigned(state)) throw new Error('Bad signature')
}

export function factory () {
  const tasks = new TasksExtension(fixture.tasks)
  const server = new McpServer({ name: 'sdk-fixture', version: '1.0.0' }, { capabilities: { logging: {}, completions: {}, resources: { subscribe: true } }, requestState: { verify }, extensions: [tasks] })
  const tool = (name, handler) => server.registerTool(name, { description: name, inputSchema: inputs[name] ?? anything }, (_args, context) => handler(context))
  for (const [name, handler] of Object.entries(TOOLS)) tool(name, (context) => handler(contextOf(context)))
  for (const [name, handler] of Object.entries(SDK_TOOLS)) tool(name, handler)
  addSdkTasks(server, tasks)
  for (const [name, { args, get }] of Object.entries(PROMPTS)) {
    server.registerPrompt(name, { description: name, argsSchema: fromJsonSchema(strings(...args)) }, (given, context) => get(given, contextOf(context)))
  }
  for (const [uri, content] of Object.entries(RESOURCES)) server.registerResource(uri, uri, { description: uri }, () => ({ contents: [{ uri, ...content }] }))
  server.registerResource('data', new ResourceTemplate(TEMPLATE, { list: undefined }), {}, (uri, { id }) => fromTemplate(uri.href, id))
  server.server.setRequestHandler('completion/complete', () => ({ completion: { values } }))
  return server
}

export const fixture = sdkServer(factory)
