export const MODERN = '2026-07-28'
export const LATEST_HANDSHAKE = '2025-11-25'
export const HANDSHAKES = ['2024-11-05', '2025-03-26', '2025-06-18', LATEST_HANDSHAKE]
export const VERSION = 'mcp-protocol-version'
export const CLAIM = 'io.modelcontextprotocol/protocolVersion'
export const CAPABILITIES = 'io.modelcontextprotocol/clientCapabilities'

export const rpc = (method, params, id = 7) => ({ jsonrpc: '2.0', id, method, params })
export const notification = (method, params) => ({ jsonrpc: '2.0', method, params })
export const envelope = (claim = MODERN, capabilities = {}) => ({ [CLAIM]: claim, [CAPABILITIES]: capabilities })
export const claiming = (claim, id) => rpc('tools/list', { _meta: envelope(claim) }, id)
export const initialize = (protocolVersion = LATEST_HANDSHAKE, capabilities = {}) =>
  rpc('initialize', { protocolVersion, capabilities, clientInfo: { name: 'test', version: '1' } }, 0)

/** A well-formed modern request, as `{ headers, body }`. */
export function modern (method, params = {}, { id, headers, claim = MODERN, capabilities } = {}) {
  const name = params.name ?? params.uri
  return {
    headers: { [VERSION]: claim, 'mcp-method': method, ...(name && { 'mcp-name': name }), ...headers },
    body: rpc(method, { ...params, _meta: { ...envelope(claim, capabilities), ...params._meta } }, id)
  }
}

export function handshake (method, params, { id, headers } = {}) {
  return { headers: { [VERSION]: LATEST_HANDSHAKE, ...headers }, body: rpc(method, params, id) }
}

/** Fills in what every client sends. A header given as `undefined` is left out. */
export function wire ({ method = 'POST', headers, body }) {
  const all = { 'content-type': 'application/json', accept: 'application/json, text/event-stream', ...headers }
  return {
    method,
    headers: Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined)),
    body: body === undefined || typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body)
  }
}

export const text = (value) => ({ content: [{ type: 'text', text: String(value) }] })
