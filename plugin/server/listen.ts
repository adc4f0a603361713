// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/subscriptions
import { INTERNAL_ERROR } from '../protocol/codes.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { objectOrEmpty } from '../protocol/json.js'
import type { RpcRequest } from '../protocol/messages.js'
import { SERVER_INFO_KEY } from '../protocol/meta.js'
import { invalidParams } from '../protocol/params.js'
import { keptRequestQuota } from '../limits/budget.js'
import { weighCall } from '../limits/weight.js'
import { END, type MessageFrame, type ResponseSink } from '../http/sink.js'
import { ask } from '../sessions/call-group.js'
import { errorFrame } from '../sessions/call.js'
import type { Caller } from '../sessions/caller.js'
import type { Connection, LegSettings, Watch } from '../sessions/engine.js'
import type { Notifier } from '../sessions/notifier.js'
import { tasksToFollow } from '../tasks/following.js'
import type { Ledger } from '../tasks/ledger.js'
import { isFilter, ListenStream } from './listen-stream.js'

/** The listen streams of one endpoint. */
export class ListenStreams {
  readonly #open = new Set<ListenStream>()

  /** `ledger` gives nothing for a server that makes no tasks. */
  constructor (
    private readonly notifier: Notifier, private readonly ledger: () => Ledger | undefined,
    private readonly max: () => number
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
      this.#keep(stream, caller, watch && closer(watch, connection))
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
      const error = invalidParams('params/notifications must be an object of booleans, with ' +
        'resourceSubscriptions as a list of URIs.')
      return endWith(sink, errorFrame(id, error, leg.era))
    }
    const { frame, result } = await ask(connection, leg, caller, { id, method, params })
    if (result === undefined) return endWith(sink, frame)
    if (this.#open.size >= this.max() || !keptRequestQuota.fits(weighCall(params))) {
      const error = new JsonRpcError(INTERNAL_ERROR, 'Subscription limit reached')
      return endWith(sink, errorFrame(id, error, leg.era))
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
      endWith(caller.sink, errorFrame(id, error, leg.era))
      return false
    }
  }

  close (): void {
    for (const stream of this.#open) stream.complete()
  }

  #keep (stream: ListenStream, { sink, sent }: Caller, closeServer: (() => void) | undefined): void {
    const weight = weighCall(sent.body)
    keptRequestQuota.add(weight)
    this.#open.add(stream)
    this.notifier.subscribe(stream)
    stream.onEnd = () => {
      if (this.#open.delete(stream)) keptRequestQuota.add(-weight)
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

function endWith (sink: ResponseSink, frame: MessageFrame): undefined {
  sink.put(frame)
  sink.put(END)
}
