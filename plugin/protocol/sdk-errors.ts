// An error's name proves nothing, since other libraries have a `ProtocolError` too.

/** How SDK 2.x knows its errors, whichever copy of it made them. */
const BRANDS = Symbol.for('mcp.sdk.errorBrands')
/** How SDK 1.x begins the message of an `McpError`, whose class differs from copy to copy. */
export const MCP_ERROR = /^MCP error -?\d+: /

/** Whether this is a `ProtocolError` or an `McpError`, which are meant for the client. */
export function isProtocolError (error: unknown): error is Error {
  if (!(error instanceof Error)) return false
  const brands: unknown = Reflect.get(error, BRANDS)
  if (brands instanceof Set) return brands.has('mcp.ProtocolError')
  return 'code' in error && MCP_ERROR.test(error.message)
}
