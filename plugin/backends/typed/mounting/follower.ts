import type { Call } from '../../../call/call.js'
import { Cancelled } from '../../../call/errors.js'
import { NOBODY, type Notification } from '../../../call/recipient.js'
import { listenParams } from '../../../eras/listening.js'
import { METHOD_NOT_FOUND } from '../../../protocol/codes.js'
import { eventOf, LIST_NAMES, type ServerEvent } from '../../../protocol/events.js'
import { objectOrEmpty } from '../../../protocol/json.js'
import type { Directory } from './directory.js'
import { inTime, type Mounted } from './mounted.js'

const FIRST_RETRY_MS = 500
const LAST_RETRY_MS = 30_000

type Deliver = (event: ServerEvent) => void

/**
 * Listens to the mounted servers in the name of one client, which so hears just what it would hear
 * from them directly. Resolves to the function that stops it.
 */
export async function follow (
  directory: Directory, call: Call, uris: Iterable<string>, deliver: Deliver
): Promise<() => void> {
  const visible = await directory.visibleTo(call)
  const urisOf = new Map(visible.map((mounted) => [mounted, [] as string[]]))
  for (const uri of uris) {
    if (directory.catalog.resources.match(uri) !== undefined) continue
    for (const { mounted } of await directory.routesForUri(uri, call)) {
      if (mounted.hasScopesIn(call)) urisOf.get(mounted)?.push(uri)
    }
  }
  const followers = [...urisOf].map(([mounted, its]) => new Follower(mounted, call, its, deliver))
  await Promise.all(followers.map((follower) => follower.start()))
  return () => followers.forEach((follower) => follower.stop())
}

/** One client's stream from one server. It also tells the client when that server is back. */
class Follower {
  #who = ''
  #stream: Call | undefined
  #listening: Promise<void> | undefined
  #retry: NodeJS.Timeout | undefined
  #isStopped = false

  constructor (
    private readonly mounted: Mounted,
    private readonly call: Call,
    private readonly uris: string[],
    private readonly deliver: Deliver
  ) {}

  async start (): Promise<void> {
    const { mounted } = this
    this.#who = await mounted.whoIs(this.call)
    mounted.onMissed.add(this.#onMissed)
    if (mounted.missedBy(this.#who).length > 0) this.#awaitReturn()
    await inTime(this.#listen()).catch(() => this.#awaitReturn())
  }

  stop (): void {
    this.#isStopped = true
    this.mounted.onMissed.delete(this.#onMissed)
    clearTimeout(this.#retry)
    this.#stream?.abort(new Cancelled('Nobody listens any more.'))
  }

  readonly #onMissed = (who: string): void => {
    if (who === this.#who) this.#awaitReturn()
  }

  /** Resolves when the server has acknowledged the stream. */
  #listen (): Promise<void> {
    return (this.#listening ??= new Promise((resolve, reject) => {
      this.#read(resolve).catch((error: unknown) => {
        this.#listening = undefined
        reject(error)
        this.#awaitReturn()
      })
    }))
  }

  /** It rejects when the stream ends, unless the server has nothing to announce. */
  async #read (onOpen: () => void): Promise<void> {
    const { server } = this.mounted
    const stream = await server.callLike(this.call, 'subscriptions/listen', listenParams(this.uris))
    let announces = false
    const notify = async ({ method, params }: Notification): Promise<void> => {
      const event = eventOf(method, params)
      if (event !== undefined) return this.deliver(event)
      announces ||= Object.keys(objectOrEmpty(params?.notifications)).length > 0
      onOpen()
    }
    stream.recipient = { notify, ask: NOBODY.ask }
    this.#stream = stream
    if (this.#isStopped) this.stop()
    await server.run(stream).finally(() => stream.end()).catch((error: unknown) => {
      if (objectOrEmpty(error).code !== METHOD_NOT_FOUND) throw error
    })
    if (announces) throw new Error('The mounted server has ended its stream.')
    onOpen()
  }

  #awaitReturn (delay = FIRST_RETRY_MS): void {
    if (this.#isStopped) return
    this.#retry ??= setTimeout(async () => {
      const isBack = await this.#reach().then(() => true, () => false)
      this.#retry = undefined
      const isListening = this.#listening !== undefined
      if (!isBack || !isListening) return this.#awaitReturn(Math.min(delay * 2, LAST_RETRY_MS))
      for (const list of LIST_NAMES) this.deliver({ kind: `${list}_list_changed` })
    }, delay).unref()
  }

  async #reach (): Promise<void> {
    const { mounted } = this
    await this.#listen()
    for (const list of mounted.missedBy(this.#who)) await mounted.readRows(list, this.call)
  }
}
