import type { JSONRPCMessage, Transport } from '@modelcontextprotocol/server'
import { JsonRpcError } from '../../../protocol/json-rpc-error.js'
import type { JsonObject } from '../../../protocol/json.js'
import type { Call } from '../../../sessions/call.js'
import type { Caller } from '../../../sessions/caller.js'
import type { Connection } from '../../../sessions/engine.js'
import { authInfoOf, toFrame } from '../web-request.js'
import type { V2Server } from './index.js'

/**
 * One modern request on a server of its own. Only the SDK's HTTP handler can put a server into the
 * modern era, so the request goes in through that. What the server sends is taken off the
 * handler's transport, before it would be written into a response.
 */
export class ModernConnection implements Connection {
  constructor (private readonly built: V2Server, private readonly request: Request) {}

  call (call: Call): void {
    const { server } = this.built
    const connect = server.connect.bind(server)
    server.connect = async (transport) => {
      await connect(transport)
      this.#intercept(transport, call)
    }
    // The layer may ask for something else than the client did, in the client's name.
    if (call.message !== call.caller.sent.body) {
      this.request.headers.set('mcp-method', call.message.method)
    }
    this.#serve(call).catch((error: unknown) => call.fail(error))
  }

  receive (message: JsonObject, caller: Caller): void {
    // The promise does not reject: the SDK's handler reports its errors to `onerror`.
    this.#fetch(message, caller)
  }

  close (): void {
    const { server } = this.built
    server.close().catch(server.onerror)
  }

  async #serve (call: Call): Promise<void> {
    const response = await this.#fetch(call.message, call.caller)
    if (call.isOver) return
    // The SDK has refused the request before the server saw it. Only the challenge for a missing
    // scope is not a JSON-RPC error.
    const { status } = response
    if (status === 403) return call.end(await toFrame(response))
    const json = await response.text()
    const { code, message, data } = (JSON.parse(json) as { error: JsonRpcError }).error
    call.error = new JsonRpcError(code, message, data)
    call.end({ type: 'message', id: call.message.id, json, status })
  }

  #fetch (parsedBody: unknown, caller: Caller): Promise<Response> {
    const { sdk, product } = this.built
    const onerror = (error: Error): void => {
      caller.log.info({ err: error }, 'MCP SDK reported an error')
    }
    return sdk.createMcpHandler(() => product, { legacy: 'reject', keepAliveMs: 0, onerror })
      .fetch(this.request, { parsedBody, authInfo: authInfoOf(caller) })
  }

  #intercept (transport: Transport, call: Call): void {
    const { guard } = this.built
    const { onmessage, onclose } = transport
    transport.onmessage = (message, extra) => {
      // The client may have left while the SDK waited for a scope check.
      if (call.isOver) this.close()
      else guard.dispatch(call, () => onmessage?.(message, extra))
    }
    transport.onclose = () => {
      call.abort()
      onclose?.()
    }
    transport.send = async (message: JSONRPCMessage, options) => {
      if (!('method' in message)) return guard.respond(call, message)
      // In this era, only a message about the request has a stream to go on.
      if (options?.relatedRequestId === call.message.id) await call.send(JSON.stringify(message))
    }
  }
}
