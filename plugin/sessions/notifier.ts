export const LIST_NAMES = ['tools', 'prompts', 'resources'] as const
export type ListName = typeof LIST_NAMES[number]

/** What `notify.*` announces. It is part of the cluster's message format. */
export type ServerEvent = { tenant?: string } & (
  | { kind: `${ListName}_list_changed` }
  | { kind: 'resource_updated', uri: string }
)

/** An open stream. */
export interface Subscriber {
  readonly tenant: string | undefined
  wants (event: ServerEvent): boolean
  deliver (notification: Notification): void
}

/** Bytes written in one turn of the event loop. Between turns, readers get to catch up. */
const BYTES_PER_TURN = 2 ** 20
/** Asking a subscriber whether it wants an event takes about as long as writing this many bytes. */
const COST_OF_ASKING = 16
/** With more than this waiting, events come faster than turns do, so they go out at once. */
const MAX_QUEUED = 16 * 2 ** 20

export function listOf ({ kind }: ServerEvent): ListName {
  return kind.slice(0, kind.indexOf('_')) as ListName
}

/** An event as a JSON-RPC notification, serialized once for all of its subscribers. */
export class Notification {
  readonly json: string
  readonly #beforeMeta: string

  constructor (readonly event: ServerEvent) {
    const start = '{"jsonrpc":"2.0","method":"notifications/'
    if (event.kind === 'resource_updated') {
      const head = `${start}resources/updated","params":{"uri":${JSON.stringify(event.uri)}`
      this.json = `${head}}}`
      this.#beforeMeta = `${head},`
    } else {
      const head = `${start}${listOf(event)}/list_changed"`
      this.json = `${head}}`
      this.#beforeMeta = `${head},"params":{`
    }
  }

  /** Takes `_meta` as JSON text. */
  withMeta (meta: string): string {
    return `${this.#beforeMeta}"_meta":${meta}}}`
  }
}

/** Brings the events of one endpoint to its open streams, and to the other instances. */
export class Notifier {
  /** Set by a cluster. */
  forward: ((event: ServerEvent) => void) | undefined
  readonly #subscribers = new Set<Subscriber>()
  /** By their JSON and tenant, so that an event that is still waiting absorbs its repeats. */
  readonly #queue = new Map<string, Notification>()
  readonly #unforwarded = new WeakSet<Notification>()
  #queuedBytes = 0
  #turn: NodeJS.Immediate | undefined

  subscribe (subscriber: Subscriber): void {
    this.#subscribers.add(subscriber)
  }

  unsubscribe (subscriber: Subscriber): void {
    this.#subscribers.delete(subscriber)
  }

  /** Takes an event of this instance. */
  publish (event: ServerEvent): void {
    this.#unforwarded.add(this.receive(event))
  }

  /** Takes an event of any instance. */
  receive (event: ServerEvent): Notification {
    if (this.#queuedBytes > MAX_QUEUED) this.flush()
    const notification = new Notification(event)
    const key = notification.json + (event.tenant ?? '')
    const waiting = this.#queue.get(key)
    if (waiting !== undefined) return waiting
    this.#queue.set(key, notification)
    this.#queuedBytes += notification.json.length
    this.#schedule()
    return notification
  }

  /** Delivers what is waiting, until `limit` bytes have been written. */
  flush (limit = Infinity): void {
    let written = 0
    for (const [key, notification] of this.#queue) {
      const { json, event } = notification
      if (written >= limit) return this.#schedule()
      this.#queue.delete(key)
      this.#queuedBytes -= json.length
      if (this.#unforwarded.has(notification)) this.forward?.(event)
      for (const subscriber of this.#subscribers) {
        written += COST_OF_ASKING
        if (event.tenant !== undefined && event.tenant !== subscriber.tenant) continue
        if (!subscriber.wants(event)) continue
        subscriber.deliver(notification)
        written += json.length
      }
    }
  }

  #schedule (): void {
    this.#turn ??= setImmediate(() => {
      this.#turn = undefined
      this.flush(BYTES_PER_TURN)
    })
  }
}
