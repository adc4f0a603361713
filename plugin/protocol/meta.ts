// The keys of `_meta` that the modern era reserves.
// https://modelcontextprotocol.io/specification/2026-07-28/basic#_meta

import type { ClientInfo } from '../../types/server.js'
import { objectOrEmpty } from './json.js'

/** Where a request states its revision. This project calls that value the request's claim. */
export const CLAIM_KEY = 'io.modelcontextprotocol/protocolVersion'
export const CAPABILITIES_KEY = 'io.modelcontextprotocol/clientCapabilities'
export const CLIENT_INFO_KEY = 'io.modelcontextprotocol/clientInfo'
export const SERVER_INFO_KEY = 'io.modelcontextprotocol/serverInfo'
export const SUBSCRIPTION_ID_KEY = 'io.modelcontextprotocol/subscriptionId'
export const LOG_LEVEL_KEY = 'io.modelcontextprotocol/logLevel'
export const RELATED_TASK_KEY = 'io.modelcontextprotocol/related-task'

/** A client describes itself, so only a description in the right shape is passed on. */
export function asClientInfo (value: unknown): ClientInfo | undefined {
  const { name, version } = objectOrEmpty(value)
  return typeof name === 'string' && typeof version === 'string' ? value as ClientInfo : undefined
}
