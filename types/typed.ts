import type { FastifyRequest } from 'fastify'
import type { Access, CatalogMethods, CatalogOptions } from './catalog.js'
import type { Era } from './classify.js'
import type {
  Infer, InferReturned, StandardSchema, TypeBox1Schema, TypeBoxSchema
} from './schema.js'
import type { Cluster, Server, ServerOptions, SessionOptions } from './server.js'

type Json = Record<string, unknown>

/** A schema of objects: TypeBox 0.34 or 1.x, Standard Schema, or JSON Schema. */
export type ObjectSchema = TypeBoxSchema | TypeBox1Schema | StandardSchema | (Json & (
  | { type: 'object' }
  | { $ref: string }
  | { anyOf: readonly object[] }
  | { oneOf: readonly object[] }
  | { allOf: readonly object[] }
))

/** A schema of any JSON value. */
export type Schema = ObjectSchema | Json

export interface Icon { src: string, mimeType?: string, sizes?: string[], theme?: 'light' | 'dark' }

export interface ServerInfo {
  name: string
  version: string
  title?: string
  description?: string
  websiteUrl?: string
  icons?: Icon[]
}

export interface TypedServerOptions extends ServerOptions, CatalogOptions {
  /** Gives the handshake era sessions, as in `sessions: {}`. Default: `false`. */
  sessions?: SessionOptions | false
  cluster?: Cluster
  instructions?: string
  /** Added to those that follow from what is registered, as for `extensions`. */
  capabilities?: Json
  /**
   * Milliseconds that a modern client may keep a list or a resource. A result can set its own.
   * Default: 0.
   */
  ttlMs?: number
  /** Whether a cache may share such a result between callers. Default: `private`. */
  cacheScope?: 'public' | 'private'
}

export type LogLevel =
  'debug' | 'info' | 'notice' | 'warning' | 'error' | 'critical' | 'alert' | 'emergency'

export type Answer<Content> =
  | { action: 'accept', content: Content }
  | { action: 'decline' | 'cancel', content?: undefined }

export interface Elicit {
  /** Shows a form. Its fields are strings, numbers, booleans, choices and lists of choices. */
  <Form extends ObjectSchema>(message: string, form: Form): Promise<Answer<Infer<Form, Json>>>
  /** Sends the user to a page. `accept` says only that the user agreed to open it. */
  (message: string, url: string | URL): Promise<{ action: 'accept' | 'decline' | 'cancel' }>
}

/** What `handOff` gives, for the handler to return. */
export interface HandedOff {
  readonly [Symbol.toStringTag]: 'McpHandedOff'
}

export interface TypedContext {
  readonly request: FastifyRequest
  readonly era: Era
  /** The protocol revision, such as `2025-11-25`. */
  readonly revision: string
  /** Unknown in the handshake era, unless there is a session to remember them. */
  readonly clientCapabilities: Json | undefined
  /**
   * Aborts when the client cancels the call, or a shutdown's grace time runs out. With no session,
   * a client cancels by disconnecting. In a task it aborts on `tasks/cancel`, and on expiry.
   */
  readonly signal: AbortSignal
  /**
   * Does nothing unless the client asked for progress. Await it to wait for a slow reader. In a
   * task it sets the status message.
   */
  readonly progress: (progress: number, total?: number, message?: string) => Promise<void>
  /** Sends a log message to the client, if it wants that level. */
  readonly sendLog: (level: LogLevel, data: unknown) => Promise<void>
  /**
   * Asks the user. The handler stops here, and runs again from its top with the answer. In a task
   * it simply waits.
   *
   * @example
   * const answer = await elicit('Why?', Type.Object({ reason: Type.String() }))
   * if (answer.action === 'accept') close(answer.content.reason)
   */
  readonly elicit: Elicit
  /**
   * Leaves this task to another process, which `enqueue` tells of it. Only for `task: 'required'`.
   *
   * @example
   * return handOff((taskId) => queue.add('report', { taskId }))
   */
  readonly handOff: (enqueue: (taskId: string) => unknown) => Promise<HandedOff>
  /** On the retry after `input_required`. Both come from the client, so check them. */
  readonly inputResponses: Json | undefined
  readonly requestState: string | undefined
}

export type ResourceContents =
  { uri: string, mimeType?: string } & ({ text: string } | { blob: string })

export type Content = { annotations?: Json, _meta?: Json } & (
  | { type: 'text', text: string }
  | { type: 'image' | 'audio', data: string, mimeType: string }
  | { type: 'resource', resource: ResourceContents }
  | {
    type: 'resource_link'
    uri: string
    name: string
    title?: string
    description?: string
    mimeType?: string
    size?: number
  }
)

/**
 * The handler runs again when the client has answered. The handshake era needs a session for it.
 * https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/mrtr
 */
export interface InputRequired {
  resultType: 'input_required'
  inputRequests?: Record<string, {
    method: 'elicitation/create' | 'sampling/createMessage' | 'roots/list'
    params?: Json
  }>
  requestState?: string
}

type OutputValue<Output> =
  InferReturned<Output, Output extends { type: 'object' } ? Json : unknown>

/** A tool with an output schema must return a value that fits it, unless it reports an error. */
type StructuredResult<Output> =
  | { structuredContent: OutputValue<Output>, content?: Content[], isError?: false }
  | { content: Content[], isError: true }

export type ToolResult<Output = undefined> = InputRequired | ({ _meta?: Json } & (
  Output extends undefined
    ? { content: Content[], isError?: boolean, structuredContent?: Json }
    : StructuredResult<Output>
)) | (Output extends undefined ? string : never)

export interface ToolDefinition<Input, Output, Prepared = unknown> extends Access {
  title?: string
  description?: string
  /** Default: any object. */
  input?: Input
  /** If it is not of type `object`, the handshake era gets it and its value in `{ result }`. */
  output?: Output
  /** Each takes the place of the server's option for this tool. */
  fillDefaults?: boolean
  stripOutput?: boolean
  annotations?: {
    title?: string
    readOnlyHint?: boolean
    destructiveHint?: boolean
    idempotentHint?: boolean
    openWorldHint?: boolean
  }
  icons?: Icon[]
  _meta?: Json
  /** A question for the user. The handler runs only after a yes. */
  confirm?: string | Handler<Infer<NoInfer<Input>, Json>, string>
  /**
   * Runs the tool as a task for a client that declares the tasks extension. Any other gets a plain
   * call, or with `'required'`, an error.
   */
  task?: boolean | 'required'
  /**
   * Runs after `confirm` and before a task is made, so its `elicit` is part of the call. The
   * handler gets what it returns in place of the arguments.
   */
  prepare?: Handler<Infer<NoInfer<Input>, Json>, Prepared>
}

export interface MethodDefinition<Params> {
  /** `_meta`, `inputResponses` and `requestState` are left out, here and for the handler. */
  params?: Params
  /** Serves the method in this era alone. Default: both. */
  era?: Era
}

export type Handler<Input, Result> =
  (input: Input, context: TypedContext) => Result | Promise<Result>

export interface TypedServer extends Server, CatalogMethods {
  /**
   * @example
   * server.tool('add', { input: Type.Object({ a: Type.Number(), b: Type.Number() }) },
   *   ({ a, b }) => ({ content: [{ type: 'text', text: String(a + b) }] }))
   */
  tool<
    Input extends ObjectSchema = { type: 'object' },
    Output extends Schema | undefined = undefined,
    Prepared = Infer<Input, Json>
  > (
    name: string,
    definition: ToolDefinition<Input, Output, Prepared>,
    handler: Handler<NoInfer<Prepared>, ToolResult<NoInfer<Output>> | HandedOff>
  ): TypedServer
  /**
   * @example
   * server.method('resources/read', { params: Type.Object({ uri: Type.String() }) },
   *   ({ uri }) => ({ contents: [{ uri, text: 'Hello' }] }))
   */
  method<Params extends ObjectSchema = { type: 'object' }> (
    name: string,
    definition: MethodDefinition<Params>,
    handler: Handler<Infer<Params, Json>, object | void>
  ): TypedServer
}
