export type JsonObject = Record<string, unknown>

const EMPTY: JsonObject = {}

export function isObject (value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** Lets code read the fields of a value from a client without first asking what it is. */
export function objectOrEmpty (value: unknown): JsonObject {
  return isObject(value) ? value : EMPTY
}

/** Shortens a client's text, so that it cannot fill an error message or a log line. */
export function clip (text: string, length = 100): string {
  return text.length > length ? `${text.slice(0, length)}…` : text
}

/** Quotes a client's text for an error message: shortened, with control characters escaped. */
export function quote (text: string): string {
  return JSON.stringify(clip(text))
}

/** Also one of another realm, as Jest makes them. */
export function isPlainObject (value: object): boolean {
  return Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) === null
}

export function isThenable (value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function'
}
