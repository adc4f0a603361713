import type { FastifyRequest } from 'fastify'
import type { Refusal, RequestId } from '../../types/classify.js'
import type { Versions } from '../../types/endpoint.js'
import { headerValue } from '../classify/header.js'
import { refusal } from '../classify/refusal.js'
import { unsupportedVersion } from '../classify/revisions.js'
import type { MessageSummary } from '../classify/summary.js'
import { CAPABILITIES_KEY } from '../protocol/meta.js'
import { ASSUMED_REVISION, HANDSHAKE_REVISIONS } from '../protocol/revisions.js'
import { checkMirror, differingHeader, missingHeader } from './mirror.js'
import type { RequestState } from './request-state.js'

export const NOT_A_MESSAGE = 'Not a JSON-RPC message. It needs "jsonrpc": "2.0" and a string method. ' +
  'If present, id must be a string or an integer, and params an object.'

const SEE_VERSIONS = ' See the versions option.'

export function unservedHandshake (requested: string, { modern, handshake }: Versions, id?: RequestId): Refusal {
  let hint = SEE_VERSIONS
  if (modern.includes(requested)) hint = ' That revision has no GET, DELETE or initialize: POST each request with its claim.'
  else if (handshake.length === 0) hint = ' This endpoint has no handshake leg.'
  return unsupportedVersion(requested, [...modern, ...handshake], id, hint)
}

export function handshakeGate ({ mcpVersion, refusedHeader }: RequestState, sent: MessageSummary | MessageSummary[], versions: Versions): Refusal | null {
  const single = Array.isArray(sent) ? undefined : sent
  const initializes = single?.method === 'initialize'
  if (versions.handshake.length === 0) {
    const asked = initializes && typeof single.asked === 'string' ? single.asked : ASSUMED_REVISION
    return unservedHandshake(mcpVersion ?? asked, versions, single?.id)
  }
  // An initialize under a revision that is switched off goes on, so that the client can negotiate down.
  if (refusedHeader !== null && !(initializes && HANDSHAKE_REVISIONS.includes(refusedHeader))) {
    return unservedHandshake(refusedHeader, versions, single?.id)
  }
  for (const { claim, id } of Array.isArray(sent) ? sent : [sent]) {
    if (typeof claim === 'string' && !versions.handshake.includes(claim)) return unservedHandshake(claim, versions, id)
  }
  return null
}

export function modernGate (
  { headers }: FastifyRequest, sent: MessageSummary, version: string, headerVersion: string | null, { modern, handshake }: Versions
): Refusal | null {
  const { kind, id, method } = sent
  // The official client falls back to a handshake only when the list holds no modern revision.
  if (modern.length === 0) return unsupportedVersion(version, handshake, id, ' This endpoint has no modern leg.')
  if (!modern.includes(version)) return unsupportedVersion(version, modern, id, SEE_VERSIONS)
  if (kind !== 'request' && kind !== 'notification') return refusal('invalid-message', NOT_A_MESSAGE, id)
  const required = kind === 'request'
  if (required && !sent.hasCapabilities) return refusal('invalid-envelope', `params._meta["${CAPABILITIES_KEY}"] must be an object.`, id)
  if (headerVersion === null) return missingHeader('MCP-Protocol-Version', 'claim', id)

  // Unlike Mcp-Name, this header has no Base64 form: a proxy that filters on it would not decode one.
  const sentMethod = headers['mcp-method'] === method ? method as string : headerValue(headers['mcp-method'])
  if (sentMethod === null && required) return missingHeader('Mcp-Method', 'method', id)
  if (sentMethod !== null && sentMethod !== method) return differingHeader('Mcp-Method', sentMethod, 'method', id)

  if (!required && !headers['mcp-name']) return null
  if (method === 'tools/call' || method === 'prompts/get') return checkMirror('Mcp-Name', headers['mcp-name'], 'params.name', sent.name, id)
  return method === 'resources/read' ? checkMirror('Mcp-Name', headers['mcp-name'], 'params.uri', sent.uri, id) : null
}
