// https://github.com/open-telemetry/semantic-conventions-genai/blob/main/docs/gen-ai/mcp.md#context-propagation
import {
  type Context, context, type Link, propagation, ROOT_CONTEXT, type TextMapGetter, trace
} from '@opentelemetry/api'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { type RpcRequest, SESSION_HEADER } from '../protocol/messages.js'
import type { Call } from '../call/call.js'

/** Propagators expect the strings of HTTP headers, but `_meta` can hold any JSON. */
const STRINGS_ONLY: TextMapGetter<JsonObject> = {
  keys: Object.keys,
  get: (meta, key) => typeof meta[key] === 'string' ? meta[key] : undefined
}

function extract (base: Context, { params }: RpcRequest): Context {
  return propagation.extract(base, objectOrEmpty(params?._meta), STRINGS_ONLY)
}

/** The span that `_meta` names is the parent, and the HTTP request's span is then a link. */
export function parentOf (message: RpcRequest): { parent: Context, links: Link[] } {
  const ambient = context.active()
  const parent = extract(ambient, message)
  const httpSpan = trace.getSpanContext(ambient)
  const isReplaced = httpSpan !== undefined && trace.getSpan(parent) !== trace.getSpan(ambient)
  return { parent, links: isReplaced ? [{ context: httpSpan }] : [] }
}

/** A session's call may run on another instance, and the message is what travels there. */
export function carryToHome ({ era, request, message }: Call, inside: Context): void {
  if (era !== 'handshake' || request.headers[SESSION_HEADER] === undefined) return
  const { _meta: sent = {} } = message.params ?? {}
  // A malformed `_meta` must get the same answer as it does without tracing.
  if (!isObject(sent)) return
  const carrier = {}
  propagation.inject(inside, carrier)
  if (Object.keys(carrier).length === 0) return
  message.params = { ...message.params, _meta: { ...sent, ...carrier } }
}

/** The context for a message whose span, if it has one, is on another instance. */
export function relayedContext (message: RpcRequest): Context {
  // What is active here belongs to whichever request opened the connection to Redis.
  return extract(ROOT_CONTEXT, message)
}
