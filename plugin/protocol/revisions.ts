// The two eras. A client of the handshake era, which the specification calls "legacy", opens a
// session with `initialize`. A client of the modern era states its revision in every request.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/versioning#terminology

export const HANDSHAKE_REVISIONS: readonly string[] =
  Object.freeze(['2024-11-05', '2025-03-26', '2025-06-18', '2025-11-25'])
export const MODERN_REVISIONS: readonly string[] = Object.freeze(['2026-07-28'])

/**
 * What a server assumes of a request that names no revision.
 * https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#protocol-version-header
 */
export const ASSUMED_REVISION = '2025-03-26'
