import { conclude, interrupted, type Part, type Sink } from '../answer/sink.js'
import { Refused } from '../endpoint/refuse.js'
import type { Exchange } from '../sdk/exchange.js'
import type { Link } from './link.js'
import type { Letter, Mail } from './mail.js'

/** An exchange between this instance and a peer, in either direction. */
interface Relay {
  peer: string
  /** The peer's epoch when it began. */
  epoch: string
  isSuspect?: boolean
  receive (letter: Letter): void
  /** Gives it up, and tells both ends. */
  abandon (): void
}

type Serve = (session: string, exchange: Exchange, sink: Sink) => Promise<boolean>

const LOST = interrupted('The instance that holds this session stopped, or can no longer be reached.')

/** Carries exchanges to a session's home, and their answers back. */
export class Relays {
  readonly #open = new Map<string, Relay>()
  #count = 0

  constructor (private readonly link: Link, private readonly mail: Mail, private readonly serve: Serve) {}

  /** Resolves to false if nothing was run, because the session is no longer there. */
  async forward (peer: string, epochs: { theirs: string, ours: string }, session: string, exchange: Exchange, sink: Sink): Promise<boolean> {
    const relay = ++this.#count
    const key = `out:${peer}:${relay}`
    const inbox = this.link.inboxOf(peer)
    try {
      return await new Promise((resolve, reject) => {
        const abandon = (): void => {
          if (this.#open.delete(key)) this.mail.send(inbox, { type: 'drop', relay })
          reject(new Refused(LOST))
        }
        const receive = (letter: Letter): void => {
          if (letter.type !== 'part') resolve(false)
          else if (letter.part.type === 'end') resolve(true)
          else if (letter.part.type === 'refusal') reject(new Refused(letter.part.refusal))
          else sink.put(letter.part)
        }
        this.mail.send(inbox, { type: 'request', relay, epoch: epochs.ours, session, exchange }).then((delivered) => delivered || resolve(false))
        this.#open.set(key, { peer, epoch: epochs.theirs, receive, abandon })
        sink.onDrop(abandon)
      })
    } finally {
      this.#open.delete(key)
    }
  }

  receive (peer: string, letter: Exclude<Letter, { type: 'event' }>): void {
    if (letter.type === 'request') this.#accept(peer, letter)
    else this.#open.get(`${letter.type === 'drop' ? 'in' : 'out'}:${peer}:${letter.relay}`)?.receive(letter)
  }

  abandonAll (): void {
    for (const relay of this.#open.values()) relay.abandon()
  }

  /** A peer that is gone, or in another epoch, may never finish its relays. Its last letters get one more beat to arrive. */
  watch (): [string[], (epochs: Array<string | null>) => void] {
    const relays = [...this.#open]
    const peers = [...new Set(relays.map(([, { peer }]) => peer))]
    return [peers, (epochs) => {
      for (const [key, relay] of relays) {
        if (relay.isSuspect && this.#open.has(key)) relay.abandon()
        relay.isSuspect = epochs[peers.indexOf(relay.peer)] !== relay.epoch
      }
    }]
  }

  #accept (peer: string, { relay, epoch, session, exchange }: Letter & { type: 'request' }): void {
    const key = `in:${peer}:${relay}`
    const dropListeners: Array<() => void> = []
    let sent: Promise<unknown> | undefined
    const send = (letter: Letter): void => {
      if (this.#open.has(key)) sent = this.mail.send(this.link.inboxOf(peer), letter)
    }
    const drop = (): void => {
      this.#open.delete(key)
      for (const listener of dropListeners) listener()
    }
    const sink: Sink = {
      put: (part: Part) => send({ type: 'part', relay, part }),
      drained: async () => { await sent },
      onDrop: (listener) => this.#open.has(key) ? dropListeners.push(listener) : listener()
    }
    const abandon = (): void => {
      sink.put({ type: 'refusal', refusal: LOST })
      drop()
    }
    const { authInfo } = exchange
    // JSON turned this URL into a string.
    if (authInfo?.resource && URL.canParse(String(authInfo.resource))) authInfo.resource = new URL(authInfo.resource)
    this.#open.set(key, { peer, epoch, receive: drop, abandon })
    const served = this.serve(session, exchange, sink).then((isHere) => isHere || send({ type: 'moved', relay }))
    conclude(sink, this.link.log, served).then(drop)
  }
}
