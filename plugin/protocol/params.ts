import { INVALID_PARAMS } from './codes.js'
import { JsonRpcError } from './json-rpc-error.js'
import { clip, isObject } from './json.js'

export function invalidParams (problem: string): JsonRpcError {
  return new JsonRpcError(INVALID_PARAMS, `Invalid params: ${problem}`)
}

/** `path` says where in a request's params the value was. */
export function stringAt (path: string, value: unknown): string {
  if (typeof value !== 'string') throw invalidParams(`params/${path} must be string`)
  return value
}

/** An object of strings, which a client may leave out. */
export function stringsAt (path: string, value: unknown): Record<string, string> {
  const strings = value ?? {}
  if (!isObject(strings)) throw invalidParams(`params/${path} must be object`)
  for (const name in strings) stringAt(`${path}/${clip(name)}`, strings[name])
  return strings as Record<string, string>
}
