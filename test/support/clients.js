import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { Client as Client1 } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport as Transport1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { checkingFetch } from './specification.js'

/** The three set-ups of the official clients, and the era that each should end up in. */
export const AUTO = { name: '2.x auto', era: 'modern', Client, Transport: StreamableHTTPClientTransport, options: { versionNegotiation: { mode: 'auto' } } }
export const DEFAULT = { name: '2.x default', era: 'handshake', Client, Transport: StreamableHTTPClientTransport }
export const V1 = { name: '1.x', era: 'handshake', Client: Client1, Transport: Transport1 }
export const CLIENTS = [AUTO, DEFAULT, V1]

export async function connect (t, setup, url, { capabilities, name = 'test', prepare, ...transportOptions } = {}) {
  const client = new setup.Client({ name, version: '1' }, { ...setup.options, capabilities })
  prepare?.(client)
  t.teardown(() => client.close())
  await client.connect(new setup.Transport(new URL(url), { ...transportOptions, fetch: checkingFetch(transportOptions.fetch) }))
  return client
}

/** Calls a tool and returns its first text. The two lines of clients take their options in different places. */
export async function callText (client, name, args = {}, options) {
  const params = { name, arguments: args }
  const result = await (client instanceof Client1 ? client.callTool(params, undefined, options) : client.callTool(params, options))
  return result.content[0].text
}
