import type { JSONRPCMessage, Transport } from '@modelcontextprotocol/server'
import type { Connection } from '../../../call/backend.js'
import type { Call } from '../../../call/call.js'
import type { Caller } from '../../../call/caller.js'
import { type ErrorFields, RequestError } from '../../../call/errors.js'
import type { JsonObject } from '../../../protocol/json.js'
import { refusalWithChallenge } from '../scope-challenge.js'
import { serverClosed } from '../transport.js'
import { authInfoOf, toWebRequest } from '../web-request.js'
import type { V2Server } from './server.js'

/**
 * One modern request on a server of its own. It goes in through the SDK's HTTP handler, which puts
 * the server into the modern era for that client. What the server sends is taken off the handler's
 * transport, before it would be written into a response.
 */
export class ModernConnection implements Connection {
  constructor (private readonly built: V2Server) {}

  readonly handle = (call: Call): Promise<JsonObject> => new Promise((resolve, reject) => {
    const { server } = this.built
    const connect = server.connect.bind(server)
    let isTaken = false
    server.connect = async (transport) => {
      await connect(transport)
      this.#intercept(transport, call, () => { isTaken = true }, resolve, reject)
    }

    this.#fetch(toWebRequest(call.caller), { jsonrpc: '2.0', ...call.message }, call.caller)
      .then(async (response) => isTaken || reject(await refusalIn(response)))
      .catch(reject)
  })

  receive (message: JsonObject, caller: Caller): void {
    // The promise does not reject: the SDK's handler reports its errors to `onerror`.
    this.#fetch(toWebRequest(caller), message, caller)
  }

  close (): void {
    const { server } = this.built
    server.close().catch(server.onerror)
  }

  #fetch (request: Request, parsedBody: unknown, caller: Caller): Promise<Response> {
    const { sdk, product, guard } = this.built
    const onerror = (error: Error): void => guard.onError(error)
    return sdk.createMcpHandler(() => product, { legacy: 'reject', keepAliveMs: 0, onerror })
      .fetch(request, { parsedBody, authInfo: authInfoOf(caller) })
  }

  #intercept (
    transport: Transport, call: Call, onTaken: () => void,
    resolve: (result: JsonObject) => void, reject: (error: unknown) => void
  ): void {
    const { guard } = this.built
    const { onmessage, onclose } = transport
    transport.onmessage = (message, extra) => {
      onTaken()
      // The client may have left while the SDK waited for a scope check.
      if (call.isOver) this.close()
      else guard.dispatch(call, () => onmessage?.(message, extra))
    }
    transport.onclose = () => {
      if (!call.isOver) call.abort(serverClosed())
      onclose?.()
    }
    transport.send = async (message: JSONRPCMessage, options) => {
      if ('method' in message) {
        // In this era, only a message about the request has a stream to go on.
        if (options?.relatedRequestId === call.message.id) await call.recipient.notify(message)
        return
      }
      try {
        resolve(guard.resultOf(call, message))
      } catch (error) {
        reject(error)
      }
    }
  }
}

/** The SDK has refused the request before the server saw it. */
async function refusalIn (response: Response): Promise<Error> {
  const { status, headers } = response
  const body = await response.json() as { error: ErrorFields, error_description: string }
  // Only the challenge for a missing scope is not a JSON-RPC error.
  if (status !== 403) return new RequestError(body.error, status)
  return refusalWithChallenge(body.error_description, headers.get('www-authenticate') as string)
}
