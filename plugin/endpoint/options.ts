import type { RouteShorthandOptions } from 'fastify'
import type { Leg, McpEraOptions, Versions } from '../../types/endpoint.js'
import { aCount, aFunction, anObject, aString, checkOptions, type Rule } from '../options/check.js'
import { InvalidOption } from '../options/errors.js'
import { isObject } from '../protocol/json.js'
import { HANDSHAKE_REVISIONS, MODERN_REVISIONS } from '../protocol/revisions.js'
import { type Allows, allows, allowsOrigin, isHostName, isOrigin } from './allowed.js'

/** The options with every default and shape decided. */
export interface Settings {
  modern: Leg | undefined
  handshake: Leg | undefined
  prefix: string
  versions: Versions
  allowsOrigin: Allows
  allowsHost: Allows | undefined
  routeOptions: RouteShorthandOptions
}

function isListOf (value: unknown, test: (entry: string) => boolean): value is string[] {
  return Array.isArray(value) && value.every((entry) => typeof entry === 'string' && test(entry))
}

function allowedRule (test: (entry: string) => boolean, entries: string): Rule {
  return [(value) => typeof value === 'function' || isListOf(value, test), `a function, or a list of ${entries}`]
}

function revisionsRule (test: (entry: string) => boolean, entries: string): Rule {
  return [(value) => isListOf(value, test) && value.length > 0, `a list of ${entries}. To switch an era off, leave its leg out`]
}

const OPTIONS: Record<string, Rule> = {
  modern: aFunction,
  handshake: aFunction,
  path: [(value) => typeof value === 'string' && value.startsWith('/'), 'a string that starts with "/"'],
  versions: anObject,
  allowedOrigins: allowedRule(isOrigin, 'origins such as "https://app.example", with no path or wildcard'),
  allowedHosts: allowedRule(isHostName, 'host names such as "mcp.example", with no scheme, port or wildcard'),
  bodyLimit: aCount,
  routeOptions: [
    (value) => isObject(value) && !['method', 'url', 'path', 'handler'].some((key) => key in value),
    'an object with no method, url, path or handler'
  ],
  prefix: aString,
  logLevel: aString,
  logSerializers: anObject
}

const VERSIONS: Record<string, Rule> = {
  modern: revisionsRule((entry) => /^\d{4}-\d\d-\d\d$/.test(entry) && entry >= '2026-07-28', 'dates from 2026-07-28 on'),
  handshake: revisionsRule((entry) => HANDSHAKE_REVISIONS.includes(entry), `some of ${HANDSHAKE_REVISIONS.join(', ')}`)
}

export function resolveOptions (options: McpEraOptions): Settings {
  checkOptions('the plugin', options, OPTIONS)
  const { modern, handshake, prefix = '', path = '/mcp', versions = {}, bodyLimit = 4 * 1024 * 1024 } = options
  checkOptions('"versions"', versions, VERSIONS)
  if (modern === undefined && handshake === undefined) throw new InvalidOption('give a "modern" leg, a "handshake" leg, or both.')
  return {
    modern,
    handshake,
    prefix: trimSlash(trimSlash(prefix) + path),
    versions: Object.freeze({
      modern: served(modern, versions.modern ?? MODERN_REVISIONS),
      handshake: served(handshake, versions.handshake ?? HANDSHAKE_REVISIONS)
    }),
    allowsOrigin: allowsOrigin(options.allowedOrigins),
    allowsHost: options.allowedHosts && allows(options.allowedHosts),
    routeOptions: { bodyLimit, ...options.routeOptions }
  }
}

function served (leg: Leg | undefined, revisions: readonly string[]): readonly string[] {
  return Object.freeze(leg === undefined ? [] : [...new Set(revisions)].sort())
}

export function trimSlash (path: string): string {
  return path.replace(/\/$/, '')
}
