import type { ServerEvent } from '@modelcontextprotocol/server'
import type { Part } from '../answer/sink.js'
import type { Exchange } from '../sdk/exchange.js'
import type { Link } from './link.js'

/** `relay` is a number that the instance with the client chose. */
export type Letter =
  | { type: 'request', relay: number, epoch: string, session: string, exchange: Exchange }
  | { type: 'drop', relay: number }
  | { type: 'part', relay: number, part: Part }
  /** The session is not there, and nothing was run. */
  | { type: 'moved', relay: number }
  | { type: 'event', event: ServerEvent }

interface Outbox {
  letters: string[]
  delivered: Promise<boolean>
}

const FORMAT = 1

/** Letters between instances, over pub/sub. Those of one turn of the event loop share a message. */
export class Mail {
  readonly #outboxes = new Map<string, Outbox>()

  constructor (private readonly link: Link, private readonly onFailure: (error: unknown) => void) {}

  listen (receive: (from: string, letter: Letter) => void): void {
    this.link.subscriber.on('message', (_channel: string, text: string) => {
      try {
        const { v, from, letters } = JSON.parse(text) as { v: number, from: string, letters: Letter[] }
        if (v !== FORMAT) throw new Error(`Unknown format ${v}`)
        if (from !== this.link.id) for (const letter of letters) receive(from, letter)
      } catch (error) {
        this.link.log.warn({ err: error }, 'MCP cluster ignored a message')
      }
    })
  }

  /** Resolves to false only if it is certain that nobody got the letter. */
  send (channel: string, letter: Letter): Promise<boolean> {
    const json = JSON.stringify(letter)
    const outbox = this.#outboxes.get(channel) ?? this.#openOutbox(channel)
    outbox.letters.push(json)
    return outbox.delivered
  }

  async flushed (): Promise<void> {
    await Promise.all([...this.#outboxes.values()].map(({ delivered }) => delivered))
  }

  #openOutbox (channel: string): Outbox {
    const letters: string[] = []
    const delivered = new Promise((resolve) => setImmediate(resolve)).then(async () => {
      this.#outboxes.delete(channel)
      return await this.link.commands.publish(channel, `{"v":${FORMAT},"from":"${this.link.id}","letters":[${letters.join(',')}]}`) > 0
    }).catch((error: unknown) => {
      this.onFailure(error)
      return true
    })
    const outbox = { letters, delivered }
    this.#outboxes.set(channel, outbox)
    return outbox
  }
}
