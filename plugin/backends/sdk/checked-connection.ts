import type { Connection, Listener, Watch } from '../../call/backend.js'
import type { Call, Handler } from '../../call/call.js'
import type { Caller } from '../../call/caller.js'
import { MAX_SUBSCRIPTIONS, mayRead } from '../../call/may-read.js'
import type { Result } from '../../call/result.js'
import { RESOURCE_NOT_FOUND } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'
import { type JsonObject, objectOrEmpty } from '../../protocol/json.js'
import { withCurrentCall } from './tasks.js'
import type { ToolHeaders } from './tool-headers.js'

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

  #mayRead (uri: string, call: Call): Promise<boolean> {
    const { inner, rights } = this
    return mayRead({ admit: inner.admit?.bind(inner), handle: inner.handle, rights }, uri, call)
  }
}
