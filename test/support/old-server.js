// A server on SDK 1.x, which knows only the handshake era.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { z } from 'zod'
import { text } from './messages.js'

export const NAME_FORM = { type: 'object', properties: { name: { type: 'string' } } }

/** `probe.run(args, extra, server)` is the tool `run`. `probe.servers` are all that were made, and `probe.closed` counts those that closed. */
export function oldFactory (probe, extend) {
  Object.assign(probe, { servers: [], closed: 0, runs: 0 })
  return (context) => {
    const mcp = new McpServer({ name: 'old', version: '1' }, { capabilities: { logging: {} }, instructions: 'Be kind.' })
    const { server } = mcp
    let count = 0
    probe.servers.push(mcp)
    server.onclose = () => probe.closed++
    mcp.registerTool('run', { inputSchema: z.looseObject({}) }, (args, extra) => probe.run(args, extra, server))
    mcp.registerTool('count', {}, () => text(++count))
    mcp.registerTool('ask', {}, async () => {
      probe.runs++
      const names = []
      for (const message of ['First?', 'Second?']) names.push((await server.elicitInput({ message, requestedSchema: NAME_FORM })).content?.name)
      return text(names)
    })
    extend?.(mcp, context)
    return mcp
  }
}
