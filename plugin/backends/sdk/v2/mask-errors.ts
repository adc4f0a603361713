// The SDK sends the message of whatever a handler throws, and no public hook sees every error
// first. So this file wraps private methods. It is the only one that does, and it is not used with
// `exposeErrors`. If the SDK drops one of them, no server is built. If the SDK finds a way around
// one, the text is masked all the same, because only text that was seen here may pass.

import { type McpServer, ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server'
import type { Server, ServerContext } from '@modelcontextprotocol/server'
import { clip, objectOrEmpty } from '../../../protocol/json.js'

type Method = (...args: unknown[]) => unknown

/** A model needs the first few problems with its arguments, and pays for the rest. */
const MAX_ARGUMENT_ERROR = 2000

function wrap (target: object, name: string, around: (original: Method) => Method): void {
  const original: unknown = Reflect.get(target, name)
  if (typeof original !== 'function') {
    throw new Error(`This version of the SDK has no ${name}(), so thrown errors cannot be kept ` +
      'from clients. Use a version that this package supports, or set exposeErrors to true.')
  }
  Reflect.set(target, name, around(original.bind(target)))
}

/**
 * Passes the errors of all request handlers, and of the user's middleware around them, through
 * the function that `vetterOfCall` returns while a request is being dispatched.
 */
export function maskHandlerErrors (
  server: Server, vetterOfCall: () => (error: unknown) => never
): void {
  wrap(server, '_resolveRequestHandler', (resolve) => (method) => {
    const handler = resolve(method) as Method | undefined
    const vet = vetterOfCall()
    return handler && (async (request: unknown, context: unknown) => {
      try {
        return await handler(request, context)
      } catch (error) {
        vet(error)
      }
    })
  })
}

/** `McpServer` turns what a tool or its schema throws into a result that holds the message. */
export function maskToolErrors (
  server: McpServer, explain: (error: unknown, context: ServerContext | undefined) => string
): void {
  const approved: string[] = []
  const approve = (error: unknown, context?: ServerContext): Error => {
    const shown = error instanceof ProtocolError ? error : new Error(explain(error, context))
    // The SDK sends these as JSON-RPC errors, so they would never be taken off the list.
    const { code } = objectOrEmpty(shown)
    const isResult = code !== ProtocolErrorCode.UrlElicitationRequired &&
      !(code === ProtocolErrorCode.MissingRequiredClientCapability && context?.mcpReq.envelope)
    if (isResult) approved.push(shown.message)
    return shown
  }
  const wrapStep = (name: string, onError: (error: unknown, args: unknown[]) => Error): void =>
    wrap(server, name, (step) => (...args) => (step(...args) as Promise<unknown>)
      .catch((error: unknown) => { throw onError(error, args) }))

  wrapStep('executeToolHandler', (error, [, , context]) => approve(error, context as ServerContext))
  wrapStep('validateToolOutput', (error) => approve(error))
  wrapStep('validateToolInput', (error) => {
    if (error instanceof ProtocolError) error.message = clip(error.message, MAX_ARGUMENT_ERROR)
    return approve(error)
  })
  wrap(server, 'createToolError', (create) => (message) => {
    const index = approved.indexOf(message as string)
    // Such as the TypeError that the SDK runs into when a tool returns `undefined`.
    if (index === -1) throw new Error(`A tool did not give a usable result: ${message}`)
    approved.splice(index, 1)
    return create(message)
  })
}
