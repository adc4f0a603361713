import { fileURLToPath } from 'node:url'
import { launch } from '../support/process.js'
import { clientOf } from './capped.js'

const SCRIPT = fileURLToPath(new URL('bursts-server.js', import.meta.url))
const READY = /Serving MCP at (\S+)\/mcp\n/

export async function startServer (t, heapMiB, options = {}, flags = [`--max-old-space-size=${heapMiB}`]) {
  const { output } = await launch(t, process.execPath, [...flags, SCRIPT, JSON.stringify(options)], READY)
  return clientOf(READY.exec(output)[1])
}
