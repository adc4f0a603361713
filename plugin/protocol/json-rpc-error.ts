/**
 * An error that is meant for the client. The text of any other is only logged.
 *
 * @example
 * throw new JsonRpcError(-32602, 'Resource not found', { uri })
 */
export class JsonRpcError extends Error {
  override readonly name = 'JsonRpcError'

  constructor (readonly code: number, message: string, readonly data?: unknown) {
    super(message)
  }
}
