import type { FastifyRequest, onRequestHookHandler } from 'fastify'
import type { Refusal } from '../../types/classify.js'
import type { Versions } from '../../types/endpoint.js'
import { headerValue, PROTOCOL_VERSION_HEADER } from '../classify/header.js'
import { refusal } from '../classify/refusal.js'
import { checkVersionHeader } from '../classify/revisions.js'
import { quote } from '../protocol/json.js'
import { unservedHandshake } from './gates.js'
import type { Settings } from './options.js'
import { refuse } from './refuse.js'
import { stateOf } from './request-state.js'

/** Judges the header. `admit` sends the refusal of a GET or DELETE; that of a POST waits for the id and the claim. */
export function guardVersionHeader (versions: Versions): onRequestHookHandler {
  return (request, _reply, done) => {
    const sent = headerValue(request.headers[PROTOCOL_VERSION_HEADER])
    if (checkVersionHeader(sent, versions.handshake) !== null) stateOf(request).refusedHeader = sent
    done()
  }
}

/**
 * The refusals that need no body. It is each route's last `onRequest` hook, so that auth, CORS and rate limits
 * come first, whether they were added before the plugin, after it, or to the route.
 */
export function admit (settings: Settings, routed: ReadonlySet<string>): onRequestHookHandler {
  return (request, reply, done) => {
    const state = stateOf(request)
    state.mcpVersion = headerValue(request.headers[PROTOCOL_VERSION_HEADER])
    const refused = checkCaller(request, settings) ?? checkMethod(request, routed) ?? checkHeaders(request, settings.versions)
    if (refused !== null) {
      if (refused.status === 405) reply.header('allow', [...routed].sort().join(', '))
      return refuse(reply, refused)
    }
    if (request.method === 'POST') state.sent = null
    // Fastify picks a parser by this header, and refuses a malformed one. Without it, the body is left alone.
    else delete request.raw.headers['content-type']
    done()
  }
}

function checkCaller (request: FastifyRequest, { allowsOrigin, allowsHost }: Settings): Refusal | null {
  const origin = headerValue(request.headers.origin)
  if (origin !== null && !allowsOrigin(origin, request)) {
    return refusal('origin-not-allowed', `Origin ${quote(origin)} is not allowed. See the allowedOrigins option.`)
  }
  if (allowsHost !== undefined && !allowsHost(request.hostname, request)) {
    return refusal('host-not-allowed', `Host ${quote(request.hostname)} is not allowed. See the allowedHosts option.`)
  }
  return null
}

function checkMethod ({ method }: FastifyRequest, routed: ReadonlySet<string>): Refusal | null {
  return routed.has(method) ? null : refusal('method-not-allowed', `No leg of this endpoint serves ${method}.`)
}

function checkHeaders (request: FastifyRequest, versions: Versions): Refusal | null {
  if (request.method !== 'POST') {
    const { refusedHeader } = stateOf(request)
    return refusedHeader === null ? null : unservedHandshake(refusedHeader, versions)
  }
  if (request.mediaType === 'application/json') return null
  return refusal('unsupported-media-type', `Content-Type must be application/json, not ${quote(request.headers['content-type'] ?? '')}.`)
}
