// Calls a tool of routes.js, which must be running.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'

const url = new URL(process.argv[2] ?? 'http://127.0.0.1:3000/mcp')
const client = new Client({ name: 'reader', version: '1.0.0' })
await client.connect(new StreamableHTTPClientTransport(url, { requestInit: { headers: { authorization: 'Bearer demo-key' } } }))
const { structuredContent } = await client.callTool({ name: 'get_note', arguments: { id: 1 } })
console.log(structuredContent) // { id: 1, text: 'Buy milk' }
await client.close()
