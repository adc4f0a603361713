import { type Agent, validateHeaderName, validateHeaderValue } from 'node:http'
import type { Remote } from '../../../types/hosted.js'
import { checkOptions, type Rule } from '../../options/check.js'
import { InvalidOption } from '../../options/errors.js'
import { isObject, isPlainObject } from '../../protocol/json.js'

export interface Target { url: URL, headers: Record<string, string>, agent?: Agent }

const aUrl: Rule = [
  (value) => URL.canParse(String(value)) && /^https?:$/.test(new URL(String(value)).protocol),
  'an http: or https: URL'
]
const someHeaders: Rule = [
  (value) => isObject(value) && isPlainObject(value) && Object.entries(value).every(isHeader),
  'a plain object of header names, each with one line of text'
]

/** No message repeats a value, since both the URL and the headers may hold credentials. */
export function checkRemote (remote: unknown): Target {
  checkOptions('The remote of remoteServer', remote, { url: aUrl, headers: someHeaders })
  const { url, headers } = remote as Partial<Remote>
  if (url === undefined) throw new InvalidOption('The remote of remoteServer needs a "url".')
  return { url: new URL(url), headers: { ...headers } }
}

function isHeader ([name, value]: [string, unknown]): boolean {
  try {
    validateHeaderName(name)
    validateHeaderValue(name, value as string)
    return typeof value === 'string'
  } catch {
    return false
  }
}
