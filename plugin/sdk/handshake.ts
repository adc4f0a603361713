import {
  bearerAuthChallengeResponse, getOAuthProtectedResourceMetadataUrl, isInitializeRequest,
  OAuthError, OAuthErrorCode, parseJSONRPCMessage
} from '@modelcontextprotocol/server'
import type {
  AuthInfo, JSONRPCMessage, JSONRPCRequest, ScopeChallenge, Server
} from '@modelcontextprotocol/server'
import { refusal } from '../classify/refusal.js'
import { NOT_A_MESSAGE } from '../endpoint/gates.js'
import { Refused } from '../endpoint/refuse.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { isRequest } from '../protocol/messages.js'
import type { WholeFrame } from '../response/sink.js'
import type { Call } from '../session/call.js'
import type { Caller } from '../session/caller.js'
import type { Connection, LegSettings, SessionPort } from '../session/engine.js'
import type { BuiltServer } from './build.js'
import { CallTransport } from './transport.js'
import { authInfoOf, toFrame } from './web-request.js'

/** One of the factory's servers in the handshake era, for a session or for a single POST. */
export class HandshakeConnection implements Connection {
  private constructor (
    private readonly transport: CallTransport,
    private readonly server: Server,
    private readonly leg: LegSettings
  ) {}

  static async open (
    { product, server, guard }: BuiltServer, leg: LegSettings, session: SessionPort | undefined
  ): Promise<Connection> {
    const transport = new CallTransport(guard, session)
    if (session !== undefined && server.getCapabilities().resources?.subscribe === true) {
      acceptSubscriptions(server)
    }
    await product.connect(transport)
    return new HandshakeConnection(transport, server, leg)
  }

  async admit (messages: unknown[], caller: Caller): Promise<WholeFrame | undefined> {
    for (const message of messages) checkMessage(message)
    const authInfo = authInfoOf(caller)
    for (const request of messages.filter(isRequest) as JSONRPCRequest[]) {
      if (request.method === 'initialize') this.#checkInitialize(request)
      const challenge = await this.transport.findScopeChallenge?.({ request, authInfo })
      if (challenge !== undefined) return toFrame(insufficientScope(challenge, authInfo))
    }
  }

  call (call: Call): void {
    const { method, params } = call.message
    if (method !== 'initialize') return this.transport.deliverCall(call, params)
    // The SDK would agree to a revision that the endpoint then refuses.
    const shared = this.#sharedRevisions()
    const asked = params?.protocolVersion as string
    const protocolVersion = shared.includes(asked) ? asked : shared.at(-1)
    this.transport.deliverCall(call, { ...params, protocolVersion })
  }

  receive (message: JsonObject, caller: Caller): void {
    // Its id is the client's, which here could be that of another call. A session handles it.
    if (message.method === 'notifications/cancelled') return
    this.transport.deliver(message as JSONRPCMessage, caller)
  }

  close (): void {
    this.transport.close().catch(this.server.onerror)
  }

  #checkInitialize (request: JSONRPCRequest): void {
    if (!isInitializeRequest(request)) {
      const needs = 'protocolVersion, capabilities, and clientInfo with name and version'
      throw new Refused(refusal('invalid-params', `Invalid params: initialize needs ${needs}.`))
    }
    if (this.#sharedRevisions().length > 0) return
    throw new Error('The server\'s supportedProtocolVersions has none of the endpoint\'s ' +
      'versions.handshake.')
  }

  #sharedRevisions (): string[] {
    return this.leg.revisions.filter((revision) => this.transport.revisions.includes(revision))
  }
}

/** The SDK is stricter than JSON-RPC, and never answers a message that it cannot parse. */
function checkMessage (message: unknown): void {
  // A cancellation does not reach the SDK as it is, so a `reason` of `null` does no harm.
  if (objectOrEmpty(message).method === 'notifications/cancelled' && !isRequest(message)) return
  try {
    parseJSONRPCMessage(message)
  } catch {
    throw new Refused(refusal('invalid-message', `${NOT_A_MESSAGE} It has no other keys.`))
  }
}

/** https://modelcontextprotocol.io/specification/2025-11-25/basic/authorization#scope-challenge-handling */
function insufficientScope (challenge: ScopeChallenge, authInfo: AuthInfo | undefined): Response {
  const { scopes, errorDescription = 'Insufficient scope' } = challenge
  const { resource, resourceMetadataUrl } = authInfo ?? {}
  const isOnTheWeb = resource?.protocol === 'https:' || resource?.protocol === 'http:'
  const derivedUrl = isOnTheWeb ? getOAuthProtectedResourceMetadataUrl(resource) : undefined
  const error = new OAuthError(OAuthErrorCode.InsufficientScope, errorDescription)
  return bearerAuthChallengeResponse(error, {
    requiredScopes: [...scopes], resourceMetadataUrl: resourceMetadataUrl ?? derivedUrl
  })
}

/** `McpServer` has no handlers for these. A server that brings its own keeps them. */
function acceptSubscriptions (server: Server): void {
  for (const method of ['resources/subscribe', 'resources/unsubscribe'] as const) {
    try {
      server.assertCanSetRequestHandler(method)
    } catch {
      continue
    }
    server.setRequestHandler(method, () => ({}))
  }
}
