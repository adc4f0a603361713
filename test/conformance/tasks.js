// The tools that the `tasks-*` scenarios call, for each kind of server.
import { fromJsonSchema, inputRequired } from '@modelcontextprotocol/server'
import { declaresTasksExtension } from '@modelcontextprotocol/server/ext/tasks'
import { JsonRpcError } from 'fastify-mcp-era/typed'
import { sleep } from '../support/http.js'
import { text } from '../support/messages.js'
import { form, strings } from './content.js'

const CONFIRM = { type: 'object', properties: { confirm: { type: 'boolean' } } }
const NAME = strings('name')
const greet = ({ name }) => text(`Hello, ${name}!`)

/** By name: whether it may or must be a task, and its work. */
const WORK = {
  slow_compute: [true, ({ seconds = 0 }, { signal }) => sleep(seconds * 1000, text('Computed'), { signal })],
  failing_job: ['required', () => sleep(200, { ...text('The job failed.'), isError: true })],
  protocol_error_job: [true, () => { throw new JsonRpcError(-32603, 'The job crashed.') }],
  confirm_delete: [true, async (_args, { elicit }) => text(JSON.stringify(await elicit('Delete it?', CONFIRM)))],
  multi_input: [true, async (_args, { elicit }) => text(JSON.stringify(await Promise.all([elicit('Name?', NAME), elicit('Sure?', CONFIRM)])))]
}

export function addTypedTasks (server) {
  server.tool('greet', { description: 'Greets' }, greet)
  for (const [name, [task, work]] of Object.entries(WORK)) server.tool(name, { description: name, task }, work)
  const prepare = async (_args, { elicit }) => (await elicit('Name?', NAME)).content
  server.tool('test_tool_with_task', { description: 'Asks first', task: 'required', prepare }, greet)
}

const inputSchema = fromJsonSchema({ type: 'object' })

export function addSdkTasks (server, tasks) {
  const tool = (name, handler) => server.registerTool(name, { description: name, inputSchema }, handler)
  async function start (work, args, context) {
    const task = await tasks.create(context)
    const { signal, requireInput, complete, fail } = tasks.store.handle(task.taskId)
    const elicit = async (_message, schema) => (await requireInput({ form: form(schema) })).form
    Promise.resolve().then(() => work(args, { signal, elicit })).then(complete, fail)
    return task
  }
  tool('greet', greet)
  for (const [name, [mode, work]] of Object.entries(WORK)) {
    tool(name, (args, context) => mode === 'required' || declaresTasksExtension(context) ? start(work, args, context) : work(args, context.mcpReq))
  }
  tool('test_tool_with_task', (_args, context) => {
    const answer = context.mcpReq.inputResponses?.user_name
    return answer ? start(greet, answer.content, context) : inputRequired({ inputRequests: { user_name: form(NAME) } })
  })
}
