/**
 * An error whose code, message and data are sent to the client. The message of any other error may
 * hold secrets, so it is only logged.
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
