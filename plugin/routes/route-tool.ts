// Defines the tool of one marked route. What it throws completes "GET /a cannot be a tool: …".
import type { RouteOptions } from 'fastify'
import type { ObjectSchema, TypedContext } from '../../types/handler.js'
import type { RouteToolDefinition } from '../../types/routes.js'
import type { ToolResult, TypedServer } from '../../types/typed.js'
import { askToConfirm } from '../backends/typed/confirm.js'
import { toolFailure } from '../call/result.js'
import { andThen } from '../protocol/attempt.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import type { SharedSchemas } from '../schema/references.js'
import { conjuncts } from '../schema/unions.js'
import { passCookies } from './cookies.js'
import { describeInput } from './input.js'
import { type Addresses, addressesOf } from './local-http.js'
import type { MarkedRoute } from './marked-routes.js'
import { describeOutput, describeResponses } from './output.js'
import { parsePath } from './path.js'
import { CallRefused } from './refusal.js'
import { buildRequest, carriedHeaders, type Target } from './request.js'
import { toResult } from './result.js'
import { RouteCall } from './route-call.js'
import { contentOf, JSON_TYPE, readIfPossible, readSchema } from './schemas.js'
import { fieldsTakingValues, readerOf } from './zod.js'

interface Prepared { args: unknown, addresses: Addresses }

/** https://www.rfc-editor.org/rfc/rfc9110#name-common-method-properties */
const HINTS: Record<string, RouteToolDefinition['annotations']> = {
  GET: { readOnlyHint: true },
  QUERY: { readOnlyHint: true },
  PUT: { idempotentHint: true },
  DELETE: { destructiveHint: true, idempotentHint: true }
}

export function addRouteTool (
  route: MarkedRoute, server: TypedServer, forwardHeaders: string[] | undefined, maxBytes: number
): void {
  const { instance, options } = route
  const { name: ownName, input, output: ownOutput, confirm, ...own } = definitionOf(options)
  const schema = objectOrEmpty(options.schema)
  const shared = instance.getSchemas()
  const target = targetOf(route, input, forwardHeaders, shared)
  const { method } = target
  const output = ownOutput
    ? describeOutput([readSchema(ownOutput, 'output', shared)])
    : describeResponses(ownOutput ?? schema.response, shared)
  const name = ownName ?? schema.operationId ?? defaultName(target)
  if (typeof name !== 'string') throw new Error('its name must be a string.')

  const readArguments = input && readerOf(input, schema, shared)

  async function call ({ args: sent, addresses }: Prepared, context: TypedContext) {
    const args = readArguments ? await readArguments(sent as JsonObject) : sent as JsonObject
    let answer: Promise<string | undefined> | undefined
    const ask = confirm === undefined
      ? undefined
      : () => (answer ??= askToConfirm(confirm, args, context))
    for (;;) {
      const request = buildRequest(target, args, context.request, addresses)
      const call = new RouteCall(request, context, maxBytes, ask)
      const response = await call.run(instance).finally(() => {
        if (forwardHeaders?.includes('cookie')) passCookies(call.cookies, context.request)
      })
      if (!response.isUnconfirmed) return toResult(response, request.url, output, maxBytes)
      // The route has timed out while its user was thinking, and its handler has not run.
      await answer
    }
  }

  server.tool<ObjectSchema, undefined, Prepared>(name, {
    title: schema.summary as string | undefined,
    description: (schema.description ?? schema.summary ?? `${method} ${options.url}`) as string,
    ...own,
    annotations: { ...HINTS[method], ...own.annotations },
    input: target.input.schema as ObjectSchema,
    output: output?.json as undefined,
    // The route and a library's schema fill their own defaults, which may be new for each call.
    fillDefaults: input === undefined || '~standard' in input ? false : own.fillDefaults,
    // The route's serializer has had its say.
    stripOutput: false,
    // A task begins once its call is answered, and by then the connection may have closed.
    prepare (sent, context) {
      const addresses = addressesOf(context.request.socket)
      if (own.prepare === undefined) return { addresses, args: sent }
      return andThen(own.prepare(sent as JsonObject, context), (args) => ({ addresses, args }))
    }
  }, (prepared, context) => call(prepared, context).catch((error: unknown) => {
    if (error instanceof CallRefused) return toolFailure(error.message)
    throw error
  }) as Promise<ToolResult>)
}

function defaultName ({ method, path }: Target): string {
  const parts = path.map((part) => typeof part === 'string' ? decodeURI(part) : part.name)
  return [method.toLowerCase(), ...parts.join('/').match(/[a-z\d]+/gi) ?? []].join('_')
}

function definitionOf ({ config }: RouteOptions): RouteToolDefinition {
  const { mcp } = objectOrEmpty(config)
  if (mcp === true) return {}
  if (!isObject(mcp)) throw new Error("config.mcp must be true, false or a tool's definition.")
  if (!['undefined', 'string', 'function'].includes(typeof mcp.confirm)) {
    throw new Error('config.mcp.confirm must be a string or a function.')
  }
  return mcp
}

function targetOf (
  route: MarkedRoute, ownInput: unknown, forwardHeaders: string[] | undefined, shared: SharedSchemas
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
  checkHeaders(schema.headers, carriedHeaders(forwardHeaders), shared)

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
  const takingValues = {
    params: fieldsTakingValues(schema.params), query: fieldsTakingValues(schema.querystring)
  }
  return { ...route, method, path, input, contentType, forwardHeaders, takingValues }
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
