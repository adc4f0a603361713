// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/subscriptions
import type { RequestId } from '../../types/classify.js'
import { INTERNAL_ERROR, INVALID_PARAMS } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { errorResponse, type RpcRequest } from '../protocol/messages.js'
import { SERVER_INFO_KEY, SUBSCRIPTION_ID_KEY } from '../protocol/meta.js'
import { HEAP_FULL, heapUse } from '../response/memory.js'
import { END, type ResponseSink } from '../response/sink.js'
import { ask } from '../session/call-group.js'
import { errorFrame } from '../session/call.js'
import type { Caller } from '../session/caller.js'
import type { Connection, LegSettings, Watch, Watcher } from '../session/engine.js'
import {
  type ListName, listOf, type Notification, type Notifier, type ServerEvent
} from '../session/notifier.js'
import { Following, tasksToFollow } from '../tasks/following.js'
import type { Ledger } from '../tasks/ledger.js'

const MAX_STREAMS = 10_000
/** A stream keeps its request. So few streams, with so small a request, do not fill a heap. */
const ALWAYS_AFFORDABLE = { streams: 100, requestBytes: 16 * 1024 }
const LISTS: ListName[] = ['tools', 'prompts', 'resources']

/** One client's `subscriptions/listen`. */
class ListenStream implements Watcher {
  /** The part of the client's filter that the server can honour. */
  readonly honoured: JsonObject = {}
  readonly tenant: string | undefined
  private readonly sink: ResponseSink
  #uris: Set<string>
  /** Runs once, however the stream ends. */
  onEnd: (() => void) | undefined
  readonly #meta: string
  #following: Following | undefined

  constructor (
    private readonly id: RequestId,
    filter: JsonObject,
    { sink, tenant }: Caller,
    capabilities: JsonObject,
    private readonly serverInfo: unknown
  ) {
    this.sink = sink
    this.tenant = tenant
    for (const list of LISTS) {
      const isAnnounced = objectOrEmpty(capabilities[list]).listChanged === true
      if (isAnnounced && filter[`${list}ListChanged`]) this.honoured[`${list}ListChanged`] = true
    }
    const takesSubscriptions = objectOrEmpty(capabilities.resources).subscribe === true
    this.#uris = new Set(takesSubscriptions ? filter.resourceSubscriptions as string[] : [])
    this.#meta = JSON.stringify({ [SUBSCRIPTION_ID_KEY]: id })
  }

  get uris (): string[] {
    return [...this.#uris]
  }

  acknowledge (uris: string[]): void {
    this.#uris = new Set(uris)
    if (uris.length > 0) this.honoured.resourceSubscriptions = uris
    const method = 'notifications/subscriptions/acknowledged'
    const params = { notifications: this.honoured, _meta: { [SUBSCRIPTION_ID_KEY]: this.id } }
    this.sink.put({ type: 'message', json: JSON.stringify({ jsonrpc: '2.0', method, params }) })
  }

  /** Comes after the acknowledgement. */
  followTasks (ledger: Ledger | undefined): void {
    const ids = this.honoured.taskIds as string[] | undefined
    if (ledger && ids) this.#following = new Following(ledger, ids, this.sink, this.#meta)
  }

  wants (event: ServerEvent): boolean {
    if (event.kind === 'resource_updated') return this.#uris.has(event.uri)
    return this.honoured[`${listOf(event)}ListChanged`] === true
  }

  deliver (notification: Notification): void {
    // The acknowledgement must come first, and the stream is kept right after it.
    if (this.onEnd === undefined) return
    this.sink.put({ type: 'message', json: notification.withMeta(this.#meta) })
  }

  /** A result tells the client that the server ended the stream on purpose. */
  complete (): void {
    const { id } = this
    const _meta = { [SUBSCRIPTION_ID_KEY]: id, [SERVER_INFO_KEY]: this.serverInfo }
    const json = JSON.stringify({ jsonrpc: '2.0', id, result: { resultType: 'complete', _meta } })
    this.sink.put({ type: 'message', id, json })
    this.sink.put(END)
    this.end()
  }

  end (): void {
    const { onEnd } = this
    this.onEnd = undefined
    this.#following?.stop()
    onEnd?.()
  }
}

/** The listen streams of one endpoint. */
export class ListenStreams {
  readonly #open = new Set<ListenStream>()

  /** `ledger` gives nothing for a server that makes no tasks. */
  constructor (
    private readonly notifier: Notifier, private readonly ledger: () => Ledger | undefined
  ) {}

  /** `method` asks the server what it announces. */
  async serve (
    opening: Connection | Promise<Connection>, method: string, leg: LegSettings, caller: Caller
  ): Promise<void> {
    const connection = await opening
    let isKept = false
    try {
      const stream = await this.#create(connection, method, leg, caller)
      if (stream === undefined || !await this.#admitTasks(stream, leg, caller)) return
      const watch = await connection.watch?.(stream, caller)
      stream.acknowledge(watch?.uris ?? stream.uris)
      stream.followTasks(this.ledger())
      isKept = watch !== undefined
      this.#keep(stream, caller.sink, watch && closer(watch, connection))
    } finally {
      // A stream holds nothing of a server that has nothing to announce by itself.
      if (!isKept) connection.close()
    }
  }

  async #create (
    connection: Connection, method: string, leg: LegSettings, caller: Caller
  ): Promise<ListenStream | undefined> {
    const { sink } = caller
    const { id, params } = caller.sent.body as RpcRequest
    const filter = params?.notifications
    if (!isFilter(filter)) {
      const cause = 'Invalid params: params/notifications must be an object of booleans, with ' +
        'resourceSubscriptions as a list of URIs.'
      return fail(sink, id, INVALID_PARAMS, cause)
    }
    const { frame, result } = await ask(connection, leg, caller, { id, method, params })
    if (result === undefined) {
      sink.put(frame)
      sink.put(END)
      return undefined
    }
    if (!this.#hasRoom(JSON.stringify(params).length)) {
      return fail(sink, id, INTERNAL_ERROR, 'Subscription limit reached')
    }
    const serverInfo = objectOrEmpty(result._meta)[SERVER_INFO_KEY]
    const capabilities = objectOrEmpty(result.capabilities)
    const { resourceSubscriptions = filter.resourceSubscriptions } = result
    const allowed = { ...filter, resourceSubscriptions }
    return new ListenStream(id, allowed, caller, capabilities, serverInfo)
  }

  /** Resolves to false if it has answered with an error. */
  async #admitTasks (stream: ListenStream, leg: LegSettings, caller: Caller): Promise<boolean> {
    const { id, params } = caller.sent.body as Required<RpcRequest>
    const ledger = objectOrEmpty(params.notifications).taskIds !== undefined && this.ledger()
    if (!ledger) return true
    try {
      const ids = await tasksToFollow(ledger, params, leg, caller)
      if (ids.length > 0) stream.honoured.taskIds = ids
      return true
    } catch (error) {
      if (!(error instanceof JsonRpcError)) throw error
      caller.sink.put(errorFrame(id, error, leg.era))
      caller.sink.put(END)
      return false
    }
  }

  close (): void {
    for (const stream of this.#open) stream.complete()
  }

  #hasRoom (length: number): boolean {
    const { size } = this.#open
    const { streams, requestBytes } = ALWAYS_AFFORDABLE
    if (size < streams && length <= requestBytes) return true
    return size < MAX_STREAMS && heapUse() < HEAP_FULL
  }

  #keep (stream: ListenStream, sink: ResponseSink, closeServer: (() => void) | undefined): void {
    this.#open.add(stream)
    this.notifier.subscribe(stream)
    stream.onEnd = () => {
      this.#open.delete(stream)
      this.notifier.unsubscribe(stream)
      closeServer?.()
    }
    sink.onDrop(() => stream.end())
    if (Object.keys(stream.honoured).length === 0) stream.complete()
  }
}

function closer (watch: Watch, connection: Connection): () => void {
  return () => {
    watch.stop()
    connection.close()
  }
}

function isFilter (filter: unknown): filter is JsonObject {
  if (!isObject(filter)) return false
  const { resourceSubscriptions: uris = [] } = filter
  return LISTS.every((list) => typeof (filter[`${list}ListChanged`] ?? false) === 'boolean') &&
    Array.isArray(uris) && uris.every((uri) => typeof uri === 'string')
}

function fail (sink: ResponseSink, id: RequestId, code: number, message: string): undefined {
  sink.put({ type: 'message', id, json: JSON.stringify(errorResponse(id, code, message)) })
  sink.put(END)
}
