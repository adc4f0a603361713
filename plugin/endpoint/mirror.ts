// A modern request repeats ("mirrors") some fields of its body in headers, so that a proxy can
// route it without parsing. The server must check that they agree, or the two would act on
// different values.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#server-validation
import type { Refusal, RequestId } from '../../types/classify.js'
import { headerValue } from '../classify/header.js'
import { refusal } from '../classify/refusal.js'
import { quote } from '../protocol/json.js'

const VISIBLE_ASCII = /^[\t -~]*$/
/** Visible ASCII without `=`, so certainly not Base64-wrapped. Nearly every value is like this. */
const PLAIN_TEXT = /^[ -<>-~]*$/
const BASE64_WRAPPED = /^=\?base64\?(.*)\?=$/
const DECIMAL = /^-?\d+(?:\.\d+)?$/

/**
 * A header value with its `=?base64?…?=` wrapping undone, or `null` if it is not well formed.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#value-encoding
 */
export function decodeHeaderValue (value: string): string | null {
  if (!VISIBLE_ASCII.test(value)) return null
  const base64 = BASE64_WRAPPED.exec(value)?.[1]
  if (base64 === undefined) return value
  const text = Buffer.from(base64, 'base64').toString()
  // Node silently skips what is not Base64 and replaces what is not UTF-8. Encoding the text again
  // gives the same Base64 only if it did neither.
  return Buffer.from(text).toString('base64') === base64 ? text : null
}

function matchesBodyValue (header: string | null, value: unknown): boolean {
  if (header === null) return false
  const text = decodeHeaderValue(header)
  if (text === null) return false
  // Numbers are compared as numbers, so that `42.0` matches 42.
  if (typeof value === 'number') return DECIMAL.test(text) && Number(text) === value
  if (typeof value === 'boolean') return text === String(value)
  return text === value
}

/** Checks that the header `name`, which arrived as `sent`, repeats the `value` of a body field. */
export function checkMirror (
  name: string,
  sent: string | string[] | undefined,
  field: string,
  value: unknown,
  id: RequestId | undefined
): Refusal | null {
  if (sent === undefined) return missingHeader(name, field, id)
  const text = String(sent)
  if (text === value && PLAIN_TEXT.test(text)) return null
  // The text is tried as it came before it is normalized. The true value may be empty, or be `a,a`,
  // which `headerValue` would take for no header and for a repeated one.
  if (matchesBodyValue(text, value) || matchesBodyValue(headerValue(text), value)) return null
  if (decodeHeaderValue(text) !== null) return differingHeader(name, text, field, id)
  const problem = `The ${name} header, ${quote(text)}, ` +
    'is neither visible ASCII nor UTF-8 wrapped as =?base64?…?=.'
  return refusal('header-mismatch', problem, id)
}

export function missingHeader (name: string, field: string, id: RequestId | undefined): Refusal {
  const problem = `The ${name} header is missing. It must repeat the body's ${field}.`
  return refusal('missing-header', problem, id)
}

export function differingHeader (
  name: string, sent: string, field: string, id: RequestId | undefined
): Refusal {
  const problem = `The ${name} header, ${quote(sent)}, differs from the body's ${field}.`
  return refusal('header-mismatch', problem, id)
}
