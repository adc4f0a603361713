import type { FastifyInstance } from 'fastify'
import secureJson from 'secure-json-parse'
import { refusal } from '../classify/refusal.js'
import { utf8 } from '../classify/utf8.js'
import { isObject, type JsonObject, quote } from '../protocol/json.js'
import { idOf } from '../protocol/messages.js'
import { nestsDeeper } from './depth.js'
import { Refused } from './refuse.js'

const MAX_DEPTH = 128
const MAX_BATCH = 100
/** A shorter body parses quickly however deep it is, and its refusal can then carry its id. */
const ALWAYS_PARSED = 32 * 1024
/** Text that may hold one of the poisoning keys, spelled out or with an escaped letter. */
const SUSPECT = /__proto__|constructor|\\u00[5-7]/

export type Poisoning = Pick<FastifyInstance['initialConfig'], 'onProtoPoisoning' | 'onConstructorPoisoning'>

/** Turns a POST's bytes into one message or a batch, within the fixed limits. */
export function parse (bytes: Buffer, poisoning: Poisoning): JsonObject | unknown[] {
  const text = decode(bytes)
  const isTooDeep = nestsDeeper(text, MAX_DEPTH)
  if (isTooDeep && text.length >= ALWAYS_PARSED) throw tooDeep(undefined)
  const json = parseJson(text)
  if (!isObject(json) && !(Array.isArray(json) && json.length > 0)) {
    throw new Refused(refusal('invalid-message', 'The body must be a JSON-RPC object, or an array with at least one.'))
  }
  if (Array.isArray(json) && json.length > MAX_BATCH) {
    throw new Refused(refusal('batch-too-large', `The batch has ${json.length} messages. The limit is ${MAX_BATCH}.`))
  }
  if (isTooDeep) throw tooDeep(json)
  if (SUSPECT.test(text)) {
    scan(json, poisoning.onProtoPoisoning, 'ignore', 'a "__proto__" key. See Fastify\'s onProtoPoisoning option.')
    scan(json, 'ignore', poisoning.onConstructorPoisoning, 'a "constructor" key that holds "prototype". See Fastify\'s onConstructorPoisoning option.')
  }
  return json
}

function tooDeep (json: unknown): Refused {
  return new Refused(refusal('body-too-deep', `The body is nested more than ${MAX_DEPTH} levels deep.`, idOf(json)))
}

function decode (bytes: Buffer): string {
  try {
    return utf8.decode(bytes)
  } catch {
    throw new Refused(refusal('body-not-utf8', 'The body is not UTF-8. It is in another encoding, or compressed.'))
  }
}

function parseJson (text: string): unknown {
  if (text === '') throw new Refused(refusal('body-empty', 'The body is empty. Send a JSON-RPC message.'))
  try {
    return JSON.parse(text)
  } catch (error) {
    const cause = text.includes('\0') ? 'it has NUL bytes, as UTF-16 does. Send UTF-8.' : quote((error as SyntaxError).message)
    throw new Refused(refusal('body-not-json', `The body is not JSON: ${cause}`))
  }
}

type Action = Poisoning['onProtoPoisoning']

function scan (json: object, protoAction: Action, constructorAction: Action, cause: string): void {
  try {
    secureJson.scan(json, { protoAction, constructorAction })
  } catch {
    throw new Refused(refusal('forbidden-key', `The body has ${cause}`, idOf(json)))
  }
}
