import { fileURLToPath } from 'node:url'
import { send } from '../support/http.js'
import { initialize, LATEST_HANDSHAKE, modern, VERSION } from '../support/messages.js'
import { launch } from '../support/process.js'

const SCRIPT = fileURLToPath(new URL('server.js', import.meta.url))
const READY = /Serving MCP at (\S+)\/mcp\n/

/** Starts server.js in a process whose heap is capped. */
export async function startCapped (t, options = {}, heapMiB = 300) {
  const args = ['--expose-gc', `--max-old-space-size=${heapMiB}`, SCRIPT, JSON.stringify(options)]
  const { output } = await launch(t, process.execPath, args, READY)
  return clientOf(READY.exec(output)[1])
}

/** The ways to talk to a running server.js. */
export function clientOf (origin) {
  const url = `${origin}/mcp`
  const get = async (path) => (await send(origin + path, { method: 'GET' })).last
  return {
    url,
    state: () => get('/state'),
    heap: () => get('/heap'),
    notify: (method, rest) => send(`${origin}/notify`, { body: { method, ...rest } }),
    isServing: async () => (await send(url, modern('tools/list'))).status === 200,
    /** Gives the status of an `initialize`, and the headers for its session. */
    async begin () {
      const { status, headers: { 'mcp-session-id': id } } = await send(url, { body: initialize() })
      return { status, headers: { [VERSION]: LATEST_HANDSHAKE, 'mcp-session-id': id } }
    }
  }
}

export const listenTo = (notifications) => modern('subscriptions/listen', { notifications })
export const times = (length, make) => Array.from({ length }, (_, index) => make(index))
