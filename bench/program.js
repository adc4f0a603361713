// The least that a program of the handshake era on stdio can do. Each bridge has it behind it.
import { createInterface } from 'node:readline'
import { add, info } from './tools.js'

const results = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: info }),
  ping: () => ({}),
  'tools/list': () => ({ tools: [{ name: 'add', inputSchema: { type: 'object' } }] }),
  'tools/call': (params) => add(params.arguments)
}

createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method, params } = JSON.parse(line)
  const result = results[method]?.(params)
  const outcome = result ? { result } : { error: { code: -32601, message: 'Method not found' } }
  if (id !== undefined) process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', id, ...outcome })}\n`)
})
