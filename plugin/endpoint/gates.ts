// A gate is the check that a request must pass, once its era is known, to reach that era's leg.
import type { IncomingHttpHeaders } from 'node:http'
import type { Refusal, RequestId } from '../../types/classify.js'
import type { Versions } from '../../types/endpoint.js'
import { headerValue } from '../classify/header.js'
import { refusal } from '../classify/refusal.js'
import { unsupportedVersion } from '../classify/revisions.js'
import type { BodySummary, MessageSummary } from '../classify/summary.js'
import { SERVER_ERROR } from '../protocol/codes.js'
import { CAPABILITIES_KEY } from '../protocol/meta.js'
import { ASSUMED_REVISION, HANDSHAKE_REVISIONS } from '../protocol/revisions.js'
import { checkMirror, differingHeader, missingHeader } from './mirror.js'
import type { RequestState } from './request-state.js'

export const NOT_A_MESSAGE =
  'Not a JSON-RPC message. It needs "jsonrpc": "2.0" and a string method. ' +
  'If present, id must be a string or an integer, and params an object.'

const SEE_VERSIONS = ' See the versions option.'
const NO_MODERN_LEG = ' This endpoint has no modern leg.'
const TASK_METHODS = new Set<unknown>(['tasks/get', 'tasks/update', 'tasks/cancel'])

/**
 * Refuses a handshake-era request for its revision. It lists the revisions of both eras, since this
 * error may be all that an old client can show its user.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/versioning#backward-compatibility-with-initialization-based-versions
 */
export function unsupportedHandshakeVersion (
  requested: string, { modern, handshake }: Versions, id?: RequestId
): Refusal {
  let hint = SEE_VERSIONS
  if (modern.includes(requested)) {
    hint = ' That revision has no GET, DELETE or initialize: POST each request with its claim.'
  } else if (handshake.length === 0) {
    hint = ' This endpoint has no handshake leg.'
  }
  return unsupportedVersion(requested, [...modern, ...handshake], id, hint)
}

/** Checks that the handshake leg serves every revision that a POST names, in header or body. */
export function handshakeGate (
  { mcpVersion, unsupportedHeaderVersion }: RequestState, body: BodySummary, versions: Versions
): Refusal | null {
  const message = Array.isArray(body) ? undefined : body
  const isInitialize = message?.method === 'initialize'

  if (versions.handshake.length === 0) {
    const proposed = isInitialize ? message.initializeVersion : undefined
    const fallback = typeof proposed === 'string' ? proposed : ASSUMED_REVISION
    return unsupportedHandshakeVersion(mcpVersion ?? fallback, versions, message?.id)
  }

  if (unsupportedHeaderVersion !== null) {
    // A server answers an `initialize` for a revision that it lacks with one that it has. So that
    // request goes on to the leg if its header names a known revision that is only switched off.
    // https://modelcontextprotocol.io/specification/2025-11-25/basic/lifecycle#version-negotiation
    const canNegotiate = isInitialize && HANDSHAKE_REVISIONS.includes(unsupportedHeaderVersion)
    if (!canNegotiate) {
      return unsupportedHandshakeVersion(unsupportedHeaderVersion, versions, message?.id)
    }
  }

  for (const { claim, id } of Array.isArray(body) ? body : [body]) {
    if (typeof claim === 'string' && !versions.handshake.includes(claim)) {
      return unsupportedHandshakeVersion(claim, versions, id)
    }
  }
  return null
}

/** Checks a modern POST: its revision, then its body, then the headers that repeat the body. */
export function modernGate (
  headers: IncomingHttpHeaders,
  message: MessageSummary,
  version: string,
  headerVersion: string | null,
  { modern, handshake }: Versions
): Refusal | null {
  const { kind, id } = message
  if (modern.length === 0) return handshakeEraOnly(version, handshake, NO_MODERN_LEG, id)
  if (!modern.includes(version)) return unsupportedVersion(version, modern, id, SEE_VERSIONS)

  // A modern client sends no responses.
  // https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#sending-messages
  if (kind !== 'request' && kind !== 'notification') {
    return refusal('invalid-message', NOT_A_MESSAGE, id)
  }
  // https://modelcontextprotocol.io/specification/2026-07-28/basic#_meta
  if (kind === 'request' && !message.hasCapabilities) {
    return refusal('invalid-envelope', `params._meta["${CAPABILITIES_KEY}"] must be an object.`, id)
  }
  // https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#protocol-version-header
  if (headerVersion === null) return missingHeader('MCP-Protocol-Version', 'claim', id)

  return checkMethodHeader(headers['mcp-method'], message) ??
    checkNameHeader(headers['mcp-name'], message)
}

/**
 * A client that gets a modern error code takes the server for a modern one, and does not fall back
 * to `initialize`. So this refusal has the code that a server of SDK 1.x answers with.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#backward-compatibility
 */
export function handshakeEraOnly (
  requested: string, served: readonly string[], hint: string, id?: RequestId
): Refusal {
  const refused = unsupportedVersion(requested, served, id, hint)
  const error = { ...refused.body.error, code: SERVER_ERROR }
  return { ...refused, body: { ...refused.body, error } }
}

/**
 * A request must have `Mcp-Method`. A notification need not, but one that it has must be right.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#standard-request-headers
 */
function checkMethodHeader (
  header: string | string[] | undefined, { kind, id, method }: MessageSummary
): Refusal | null {
  if (header === method) return null
  // Unlike `Mcp-Name`, this header has no Base64 form. Decoding one here would let a method slip
  // past a proxy that filters on the plain name.
  const sent = headerValue(header)
  if (sent === null) return kind === 'request' ? missingHeader('Mcp-Method', 'method', id) : null
  return sent === method ? null : differingHeader('Mcp-Method', sent, 'method', id)
}

/**
 * Requests of three methods must repeat their tool, prompt or resource in `Mcp-Name`.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#standard-request-headers
 */
function checkNameHeader (
  header: string | string[] | undefined, { kind, id, method, name, uri, taskId }: MessageSummary
): Refusal | null {
  if (kind === 'notification' && !header) return null
  if (method === 'tools/call' || method === 'prompts/get') {
    return checkMirror('Mcp-Name', header, 'params.name', name, id)
  }
  if (method === 'resources/read') return checkMirror('Mcp-Name', header, 'params.uri', uri, id)
  // A balancer may route by this header to the instance that holds the task. The extension binds
  // only clients to send it, and one that is absent misleads no balancer, so that request passes.
  // https://github.com/modelcontextprotocol/ext-tasks/blob/main/specification/draft/tasks.md#streamable-http-routing-headers
  if (header !== undefined && TASK_METHODS.has(method)) {
    return checkMirror('Mcp-Name', header, 'params.taskId', taskId, id)
  }
  return null
}
