import { type Connection, type Listener, requestFor, type Watch } from '../../call/backend.js'
import type { Call, Handler } from '../../call/call.js'
import type { Caller } from '../../call/caller.js'
import type { Result } from '../../call/result.js'
import { INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { withCurrentCall } from './tasks.js'
import type { ToolHeaders } from './tool-headers.js'

/** The server is asked for each URI in turn. A client learns which of its URIs were taken. */
const MAX_SUBSCRIPTIONS = 1000

/** What is known of how a server was made. */
export interface Origin {
  /** Set once its factory has looked at the caller. */
  rights?: string[]
  bytes: number
}

/** Adds the checks that a server does not make itself. */
export class CheckedConnection implements Connection {
  /** `headers` is given unless the server checks `Mcp-Param-*` itself, or the era has none. */
  constructor (
    private readonly inner: Connection,
    private readonly origin: Origin,
    private readonly tasks: { isUsed: boolean },
    private readonly headers?: ToolHeaders
  ) {}

  get rights (): string[] | undefined {
    return this.origin.rights
  }

  get serverInfo (): unknown {
    return this.inner.serverInfo
  }

  readonly weigh = (): number => this.origin.bytes

  readonly handle: Handler = (call) => {
    if (call.era === 'handshake') {
      return call.method === 'resources/subscribe' ? this.#subscribe(call) : this.inner.handle(call)
    }
    return this.tasks.isUsed ? withCurrentCall(call, this.inner.handle) : this.inner.handle(call)
  }

  async admit (messages: unknown[], caller: Caller): Promise<void> {
    await this.inner.admit?.(messages, caller)
    // The headers repeat what the client sent, whatever a middleware has made of it.
    const { method, params } = objectOrEmpty(caller.sent.body)
    if (method !== 'tools/call') return
    await this.headers?.check(objectOrEmpty(params), caller, this.inner.handle)
  }

  receive (notification: JsonObject, caller: Caller): void {
    this.inner.receive?.(notification, caller)
  }

  readonly watch = async (call: Call, asked: string[], listener: Listener): Promise<Watch> => {
    const { caller } = call
    await this.inner.admit?.([caller.sent.body], caller).catch((error) => call.refuse(error))
    const uris: string[] = []
    for (const uri of asked.slice(0, MAX_SUBSCRIPTIONS)) {
      if (await this.#mayRead(uri, call)) uris.push(uri)
    }
    return this.inner.watch?.(call, uris, listener) as Promise<Watch>
  }

  close (): void {
    this.inner.close()
  }

  async #subscribe (call: Call): Promise<Result> {
    const { uri } = call.params
    if (typeof uri !== 'string' || await this.#mayRead(uri, call)) return this.inner.handle(call)
    throw new JsonRpcError(RESOURCE_NOT_FOUND, 'Resource not found', { uri })
  }

  /** A caller hears only of what it may read, and only a read shows whether it may. */
  async #mayRead (uri: string, { caller, params: { _meta } }: Call): Promise<boolean> {
    const request = { jsonrpc: '2.0', id: 0, method: 'resources/read', params: { uri, _meta } }
    try {
      await this.inner.admit?.([request], caller)
      const result = await requestFor(caller, this.inner.handle, request.method, request.params)
      return result.resultType !== 'input_required'
    } catch (error) {
      const { code } = objectOrEmpty(error)
      // A client may wait for a resource to appear. It may also be one that is kept from this
      // caller, if anything tells callers apart.
      const areCallersAlike = !caller.leg.hasOwners &&
        (caller.tenant ?? caller.sent.authInfo ?? this.rights) === undefined
      const isUnknown = code === RESOURCE_NOT_FOUND || code === INVALID_PARAMS
      return code === METHOD_NOT_FOUND || (isUnknown && areCallersAlike)
    }
  }
}
