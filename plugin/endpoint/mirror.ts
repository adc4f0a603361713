import type { Refusal, RequestId } from '../../types/classify.js'
import { headerValue } from '../classify/header.js'
import { refusal } from '../classify/refusal.js'
import { quote } from '../protocol/json.js'

const VISIBLE_ASCII = /^[\t -~]*$/
/** Visible ASCII that cannot be wrapped: what nearly every client sends. */
const PLAIN = /^[ -<>-~]*$/
const WRAPPED = /^=\?base64\?(.*)\?=$/

/** A header value with its `=?base64?…?=` wrapping undone, or `null` if it is not well formed. */
export function decodeHeaderValue (value: string): string | null {
  if (!VISIBLE_ASCII.test(value)) return null
  const base64 = WRAPPED.exec(value)?.[1]
  if (base64 === undefined) return value
  const text = Buffer.from(base64, 'base64').toString()
  // Node skips what is not Base64 and replaces what is not UTF-8. Neither survives the way back.
  return Buffer.from(text).toString('base64') === base64 ? text : null
}

function mirrors (sent: string | null, value: unknown): boolean {
  const text = sent === null ? null : decodeHeaderValue(sent)
  if (text === null) return false
  if (typeof value === 'number') return /^-?\d+(?:\.\d+)?$/.test(text) && Number(text) === value
  return text === (typeof value === 'boolean' ? String(value) : value)
}

/** Checks a header that the modern era mirrors from the body, so that a proxy and the server see the same. */
export function checkMirror (
  name: string, sent: string | string[] | undefined, field: string, value: unknown, id: RequestId | undefined
): Refusal | null {
  if (sent === undefined) return missingHeader(name, field, id)
  const text = String(sent)
  if (text === value && PLAIN.test(text)) return null
  // As sent first: a value may be empty, or look like a repeat.
  if (mirrors(text, value) || mirrors(headerValue(text), value)) return null
  if (decodeHeaderValue(text) !== null) return differingHeader(name, text, field, id)
  return refusal('header-mismatch', `The ${name} header, ${quote(text)}, is neither visible ASCII nor UTF-8 wrapped as =?base64?…?=.`, id)
}

export function missingHeader (name: string, field: string, id: RequestId | undefined): Refusal {
  return refusal('missing-header', `The ${name} header is missing. It must repeat the body's ${field}.`, id)
}

export function differingHeader (name: string, sent: string, field: string, id: RequestId | undefined): Refusal {
  return refusal('header-mismatch', `The ${name} header, ${quote(sent)}, differs from the body's ${field}.`, id)
}
