import { Type } from '@sinclair/typebox'
import { CAPABILITIES_KEY, CLAIM_KEY } from '../protocol/meta.js'

const jsonrpc = Type.Literal('2.0')
const id = Type.Union([Type.String(), Type.Integer()])
const anyObject = Type.Record(Type.String(), Type.Unknown())

/** https://modelcontextprotocol.io/specification/2026-07-28/basic#requests */
export const JsonRpcRequest = Type.Object({
  jsonrpc,
  id,
  method: Type.String(),
  params: Type.Optional(anyObject)
})

/** https://modelcontextprotocol.io/specification/2026-07-28/basic#notifications */
export const JsonRpcNotification = Type.Object({
  jsonrpc,
  id: Type.Optional(Type.Never()),
  method: Type.String(),
  params: Type.Optional(anyObject)
})

/** https://modelcontextprotocol.io/specification/2026-07-28/basic#error-responses */
export const JsonRpcErrorResponse = Type.Object({
  jsonrpc,
  id: Type.Optional(id),
  error: Type.Object({
    code: Type.Integer(),
    message: Type.String(),
    data: Type.Optional(Type.Unknown())
  })
})

/**
 * The `params._meta` of a modern request.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic#_meta
 */
export const ModernEnvelope = Type.Object({
  [CLAIM_KEY]: Type.String({ minLength: 1 }),
  [CAPABILITIES_KEY]: anyObject,
  'io.modelcontextprotocol/clientInfo': Type.Optional(
    Type.Object({ name: Type.String(), version: Type.String() })
  )
})
