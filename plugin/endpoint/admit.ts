import type { FastifyReply, FastifyRequest, onRequestHookHandler } from 'fastify'
import type { Refusal } from '../../types/classify.js'
import type { Versions } from '../../types/endpoint.js'
import { headerValue, PROTOCOL_VERSION_HEADER } from '../classify/header.js'
import { refusal } from '../classify/refusal.js'
import { checkVersionHeader } from '../classify/revisions.js'
import { quote } from '../protocol/json.js'
import { unsupportedMediaType } from './body.js'
import { skipBodyParsing } from './fastify-workarounds.js'
import { unsupportedHandshakeVersion } from './gates.js'
import type { Settings } from './options.js'
import { refuse } from './refuse.js'
import { stateOf } from './request-state.js'

const JSON_MEDIA_TYPE = /^application\/json[ \t]*(?:;|$)/i

/**
 * Notes a version header that the handshake leg does not serve. The refusal is sent later: by
 * `checkBeforeBody` for a GET or DELETE, and after parsing for a POST. That one must carry the
 * request's id, and a revision stated in the body may call for a different error.
 */
export function guardVersionHeader (versions: Versions): onRequestHookHandler {
  return (request, _reply, done) => {
    const headerVersion = headerValue(request.headers[PROTOCOL_VERSION_HEADER])
    if (checkVersionHeader(headerVersion, versions.handshake) !== null) {
      stateOf(request).unsupportedHeaderVersion = headerVersion
    }
    done()
  }
}

/**
 * Makes the checks that need no body. They are each route's last `onRequest` hooks, so that the
 * app's auth, CORS and rate limits come first, whether they were added before the plugin, after it,
 * or to the route.
 *
 * `authenticate` comes after Origin and Host, so that a foreign page starts no work and a resource
 * is never built from a refused Host. It comes before the rest, so that whatever a client tries
 * first, the answer tells it where to get a token.
 */
export function checkBeforeBody (
  settings: Settings, servedMethods: ReadonlySet<string>, authenticate?: onRequestHookHandler
): onRequestHookHandler[] {
  function admitsSender (request: FastifyRequest, reply: FastifyReply): boolean {
    stateOf(request).mcpVersion = headerValue(request.headers[PROTOCOL_VERSION_HEADER])
    const refused = checkOriginAndHost(request, settings)
    if (refused !== null) refuse(reply, refused)
    return refused === null
  }

  function checkForm (request: FastifyRequest, reply: FastifyReply, done: () => void): void {
    const isPost = request.method === 'POST'
    const refused = checkMethod(request, servedMethods) ??
      (isPost ? checkContentType(request) : checkNotedVersion(request, settings.versions))
    if (refused !== null) {
      if (refused.status === 405) reply.header('allow', [...servedMethods].sort().join(', '))
      return refuse(reply, refused)
    }
    if (isPost) stateOf(request).isReadingBody = true
    else skipBodyParsing(request)
    done()
  }

  if (authenticate === undefined) {
    return [(request, reply, done) => {
      if (admitsSender(request, reply)) checkForm(request, reply, done)
    }]
  }
  const checkSender: onRequestHookHandler = (request, reply, done) => {
    if (admitsSender(request, reply)) done()
  }
  return [checkSender, authenticate, checkForm]
}

/**
 * Keeps a web page from reaching a local server through DNS rebinding. Clients other than browsers
 * send no `Origin`, so only one that is present can be refused.
 * https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#security-warning
 */
function checkOriginAndHost (request: FastifyRequest, settings: Settings): Refusal | null {
  const { allowsOrigin, allowsHost } = settings
  const origin = headerValue(request.headers.origin)
  if (origin !== null && !allowsOrigin(origin, request)) {
    const problem = `Origin ${quote(origin)} is not allowed. See the allowedOrigins option.`
    return refusal('origin-not-allowed', problem)
  }
  if (allowsHost === undefined) return null
  const hostName = withoutPort(request.host)
  if (allowsHost(hostName, request)) return null
  const problem = `Host ${quote(hostName)} is not allowed. See the allowedHosts option.`
  return refusal('host-not-allowed', problem)
}

/** As `request.hostname`, which before Fastify 5.6.2 cuts an IPv6 address at its first colon. */
function withoutPort (host: string): string {
  const colon = host.indexOf(':', host.indexOf(']') + 1)
  return colon === -1 ? host : host.slice(0, colon)
}

/**
 * A 405 is how a client learns that the server has no GET stream, or no sessions to DELETE.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#earlier-streamable-http-revisions
 */
function checkMethod (
  { method }: FastifyRequest, servedMethods: ReadonlySet<string>
): Refusal | null {
  if (servedMethods.has(method)) return null
  return refusal('method-not-allowed', `No leg of this endpoint serves ${method}.`)
}

function checkContentType (request: FastifyRequest): Refusal | null {
  const sent = request.headers['content-type'] ?? ''
  if (sent === 'application/json' || JSON_MEDIA_TYPE.test(sent)) return null
  return unsupportedMediaType(request)
}

/** Refuses the version header that `guardVersionHeader` noted, if it noted one. */
function checkNotedVersion (request: FastifyRequest, versions: Versions): Refusal | null {
  const { unsupportedHeaderVersion } = stateOf(request)
  if (unsupportedHeaderVersion === null) return null
  return unsupportedHandshakeVersion(unsupportedHeaderVersion, versions)
}
