/**
 * Throws on bytes that are not UTF-8, the one encoding that MCP allows. Drops a byte order mark.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/transports#messages
 */
export const utf8 = new TextDecoder('utf-8', { fatal: true })
