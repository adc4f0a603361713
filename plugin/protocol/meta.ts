// The keys of `_meta` that the modern era reserves.
// https://modelcontextprotocol.io/specification/2026-07-28/basic#_meta

/** Where a request states its revision. This project calls that value the request's claim. */
export const CLAIM_KEY = 'io.modelcontextprotocol/protocolVersion'
export const CAPABILITIES_KEY = 'io.modelcontextprotocol/clientCapabilities'
export const CLIENT_INFO_KEY = 'io.modelcontextprotocol/clientInfo'
export const SERVER_INFO_KEY = 'io.modelcontextprotocol/serverInfo'
export const SUBSCRIPTION_ID_KEY = 'io.modelcontextprotocol/subscriptionId'
export const LOG_LEVEL_KEY = 'io.modelcontextprotocol/logLevel'
