import type { TypedContext } from './handler.js'
import type { ToolDefinition, TypedServer } from './typed.js'

export interface RouteToolsOptions {
  /** Gets a tool for each route with `config.mcp`. */
  server: TypedServer
  /**
   * The headers of the MCP request that a route gets too. Default: `['authorization']`, but none
   * on an endpoint with `auth`, whose routes read `request.mcpAuth`.
   */
  forwardHeaders?: readonly string[]
  /** A longer answer is cut off, and the call fails. Default: 1 MiB. */
  maxResponseBytes?: number
}

/** Each field replaces what follows from the route, but `annotations` are merged. */
export interface RouteToolDefinition
  extends Omit<ToolDefinition<{ type: 'object' }, undefined>, 'input' | 'output' | 'stripOutput'> {
  /** Default: `schema.operationId`, or else the method and the path, as in `get_issues_id`. */
  name?: string
  /** JSON Schema, TypeBox or Zod. Only the arguments that it names reach the route. */
  input?: object
  /** `false` lists no output schema. */
  output?: object | false
}

declare module 'fastify' {
  interface FastifyContextConfig {
    /**
     * Makes the route a tool of the server that `routeTools` was given.
     *
     * @example
     * app.get('/issues/:id', { schema, config: { mcp: { name: 'get_issue' } } }, getIssue)
     */
    mcp?: boolean | RouteToolDefinition
  }

  // @fastify/swagger declares these too, and the two declarations must have the same types.
  interface FastifySchema {
    /** The tool's name. */
    operationId?: string
    /** The tool's title. */
    summary?: string
    /** The tool's description. */
    description?: string
  }

  interface FastifyRequest {
    /** The tool's context if a tool call made this request, and `null` if it came from outside. */
    readonly mcpCall: TypedContext | null
  }
}
