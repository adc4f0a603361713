// Turns a route's response into a tool's result.
import { isUtf8 } from 'node:buffer'
import { STATUS_CODES } from 'node:http'
import type { FastifyBaseLogger } from 'fastify'
import type { Content } from '../../types/typed.js'
import { clip, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { toolFailure } from '../sessions/explain-error.js'
import type { CompiledSchema } from '../schema/compile.js'
import type { RouteResponse } from './route-call.js'
import { JSON_TYPE } from './schemas.js'

const TEXT_TYPE = /^$|^text\/|[/+](x-)?(xml|yaml|toml|json|ndjson|javascript)$/
const MAX_ERROR_LENGTH = 2000

/** Throws for a 5xx, so that the server logs it and masks it as it does any handler's error. */
export function toResult (
  response: RouteResponse, url: string, output: CompiledSchema | undefined, log: FastifyBaseLogger
): JsonObject {
  const { status, location, body } = response
  const type = String(response.type ?? '').replace(/\s*;.*/, '').toLowerCase()
  const text = TEXT_TYPE.test(type) && isUtf8(body) ? body.toString() : undefined
  const value = text !== undefined && JSON_TYPE.test(type) ? parsed(text) : undefined
  const statusLine = `${status} ${STATUS_CODES[status] ?? ''}`.trim()

  if (status >= 300) {
    const { message } = objectOrEmpty(value)
    const said = typeof message === 'string' ? message : text
    const detail = status < 400 ? location as string | undefined : said
    const problem = detail ? `${statusLine}: ${clip(detail, MAX_ERROR_LENGTH)}` : statusLine
    if (status >= 500) throw new Error(problem)
    return toolFailure(problem)
  }

  const hasBody = body.length > 0
  const shown = hasBody ? text : statusLine
  const content = [shown === undefined ? binary(body, type, url) : { type: 'text', text: shown }]
  if (output === undefined) {
    const isStructured = typeof value === 'object' && value !== null
    return isStructured ? { content, structuredContent: value } : { content }
  }
  const problem = output.check(value)
  if (problem === null) return { content, structuredContent: value }
  // The route has done its work, so the call must not fail, and clients insist on a fitting value.
  if (hasBody) log.warn({ status, problem }, 'MCP route answered outside its response schema')
  return { content, structuredContent: output.json.type === 'array' ? [] : {} }
}

function parsed (text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

function binary (body: Buffer, type: string, url: string): Content {
  const data = body.toString('base64')
  const mimeType = type || 'application/octet-stream'
  const [kind] = type.split('/')
  if (kind === 'image' || kind === 'audio') return { type: kind, data, mimeType }
  return { type: 'resource', resource: { uri: `route:${url}`, mimeType, blob: data } }
}
