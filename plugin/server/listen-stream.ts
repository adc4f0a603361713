// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/subscriptions
import type { RequestId } from '../../types/classify.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { SERVER_INFO_KEY, SUBSCRIPTION_ID_KEY } from '../protocol/meta.js'
import { END, type ResponseSink } from '../http/sink.js'
import type { Caller } from '../sessions/caller.js'
import type { Watcher } from '../sessions/engine.js'
import { LIST_NAMES, listOf, type Notification, type ServerEvent } from '../sessions/notifier.js'
import { Following } from '../tasks/following.js'
import type { Ledger } from '../tasks/ledger.js'

export function isFilter (filter: unknown): filter is JsonObject {
  if (!isObject(filter)) return false
  const { resourceSubscriptions: uris = [] } = filter
  return LIST_NAMES.every((list) => typeof (filter[`${list}ListChanged`] ?? false) === 'boolean') &&
    Array.isArray(uris) && uris.every((uri) => typeof uri === 'string')
}

/** One client's `subscriptions/listen`. */
export class ListenStream implements Watcher {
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
    for (const list of LIST_NAMES) {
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
