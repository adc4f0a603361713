// Defines the tool of one marked route. What it throws completes "GET /a cannot be a tool: …".
import type { FastifyInstance, RouteOptions } from 'fastify'
import type { RouteToolDefinition, RouteToolsOptions } from '../../types/routes.js'
import type { ObjectSchema, ToolResult } from '../../types/typed.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { toolFailure } from '../sessions/explain-error.js'
import type { HandlerContext } from '../backends/typed/context.js'
import type { SharedSchemas } from '../schema/references.js'
import { decodedBody } from './encoding.js'
import { carriedHeaders } from './headers.js'
import { describeInput } from './input.js'
import { describeOutput } from './output.js'
import { parsePath } from './path.js'
import { buildRequest, type Target } from './request.js'
import { toResult } from './result.js'
import { CallRefused, RouteCall } from './route-call.js'
import { conjuncts, contentOf, JSON_TYPE, readIfPossible, readSchema } from './schemas.js'

export interface MarkedRoute {
  /** The context that declared it, and so has its shared schemas. */
  instance: FastifyInstance
  options: RouteOptions
}

/** https://www.rfc-editor.org/rfc/rfc9110#name-common-method-properties */
const HINTS: Record<string, RouteToolDefinition['annotations']> = {
  GET: { readOnlyHint: true },
  QUERY: { readOnlyHint: true },
  PUT: { idempotentHint: true },
  DELETE: { destructiveHint: true, idempotentHint: true }
}

export function addRouteTool (route: MarkedRoute, settings: Required<RouteToolsOptions>): void {
  const { instance, options } = route
  const { server, forwardHeaders, maxResponseBytes } = settings
  const { name: ownName, input, output: ownOutput, ...own } = definitionOf(options)
  const schema = objectOrEmpty(options.schema)
  const shared = instance.getSchemas()
  const target = targetOf(route, input, carriedHeaders(forwardHeaders), shared)
  const { method } = target
  const output = ownOutput === undefined ? describeOutput(schema.response, shared) : undefined
  const name = ownName ?? schema.operationId ?? defaultName(target)
  if (typeof name !== 'string') throw new Error('its name must be a string.')

  server.tool(name, {
    title: schema.summary as string | undefined,
    description: (schema.description ?? schema.summary ?? `${method} ${options.url}`) as string,
    ...own,
    annotations: { ...HINTS[method], ...own.annotations },
    input: target.input.schema as ObjectSchema,
    output: (ownOutput ? readSchema(ownOutput, 'output', shared) : output?.json) as undefined
  }, async (args, context) => {
    try {
      const request = buildRequest(target, args as JsonObject, context.request)
      const call = new RouteCall(options, context as HandlerContext, request, maxResponseBytes)
      const response = await call.run(instance)
      if (response.encoding) response.body = await decodedBody(response, maxResponseBytes)
      return toResult(response, request.url, output, context.request.log) as ToolResult
    } catch (error) {
      if (error instanceof CallRefused) return toolFailure(error.message) as ToolResult
      throw error
    }
  })
}

function defaultName ({ method, path }: Target): string {
  const parts = path.map((part) => typeof part === 'string' ? decodeURI(part) : part.name)
  return [method.toLowerCase(), ...parts.join('/').match(/[a-z\d]+/gi) ?? []].join('_')
}

function definitionOf ({ config }: RouteOptions): RouteToolDefinition {
  const { mcp } = objectOrEmpty(config)
  if (mcp === true) return {}
  if (!isObject(mcp)) throw new Error("config.mcp must be true, false or a tool's definition.")
  return mcp
}

function targetOf (
  route: MarkedRoute, ownInput: unknown, headerNames: string[], shared: SharedSchemas
): Target {
  const { options } = route
  const schema = objectOrEmpty(options.schema)
  const [method, ...others] = [options.method].flat().filter((it) => it !== 'HEAD')
  if (method === undefined || others.length > 0) {
    throw new Error('a tool has one method, other than HEAD. Declare a route for each and mark ' +
      'those that you want, or write the tool with server.tool().')
  }
  if (objectOrEmpty(options).websocket === true) {
    throw new Error('it is a WebSocket route. Remove its config.mcp.')
  }
  checkHeaders(schema.headers, headerNames, shared)

  // `consumes` is how @fastify/swagger has a route name its media types.
  const types = Array.isArray(schema.consumes) ? schema.consumes as string[] : ['application/json']
  const bodies = contentOf(schema.body) ?? types.map((type) => [type, schema.body] as const)
  const [contentType, body] = bodies.find(([type]) => JSON_TYPE.test(type)) ?? []
  if (contentType === undefined) {
    const taken = bodies.map(([type]) => type).join(', ')
    throw new Error(`a tool sends JSON, and it takes only ${taken}. ` +
      'Let it take application/json too, or write the tool with server.tool().')
  }
  const path = parsePath(options.url)
  const input = describeInput({
    parameters: path.filter((part) => typeof part !== 'string'),
    params: schema.params,
    query: schema.querystring,
    body,
    takesBody: body !== undefined || ['POST', 'PUT', 'PATCH', 'QUERY'].includes(method)
  }, ownInput, shared)
  return { ...route, method, path, input, contentType, headerNames }
}

/** No argument can set a header, so a route that needs one more would fail every call. */
function checkHeaders (schema: unknown, carried: string[], shared: SharedSchemas): void {
  const json = readIfPossible(schema ?? {}, 'headers', shared) ?? {}
  const sent = [
    ...carried, 'accept', 'accept-encoding', 'accept-version', 'content-type', 'content-length'
  ]
  for (const { required = [], properties } of conjuncts(json, json)) {
    for (const name of required as string[]) {
      const hasDefault = 'default' in objectOrEmpty(objectOrEmpty(properties)[name])
      if (hasDefault || sent.includes(name.toLowerCase())) continue
      throw new Error(`it requires the header "${name}". Add that to forwardHeaders.`)
    }
  }
}
