import type { FastifyBaseLogger } from 'fastify'
import { requestFor, type Scope } from '../call/backend.js'
import { Call } from '../call/call.js'
import { type Caller, nobodyOn } from '../call/caller.js'
import { NOBODY, type Recipient } from '../call/recipient.js'
import { announceAll } from '../eras/listening.js'
import { LIST_NAMES } from '../protocol/events.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import type { JsonObject } from '../protocol/json.js'
import { Audience } from './audience.js'
import { probeFor } from './find-era.js'
import { KeptLists } from './kept-lists.js'
import { Link, type LinkOwner } from './link.js'
import { withoutRootsQuestions } from './roots.js'
import { Forgotten, UpstreamFault, type Wire, type WireUser } from './wire.js'

/** How long a server that has left a call unanswered gets to show that it is alive. */
const PING_MS = 5000
/** How long after a crash a server that has subscribers is started again. */
const RESTART_MS = 1000

export type Connector = (user: WireUser) => Promise<Wire>

/** Whom an upstream serves. */
export interface Use {
  scope: Scope
  account: string
  session: Recipient
  /** Whether it may ask for roots. */
  roots: boolean
  end? (): void
  /** Finds the target again, whose credentials may have expired. */
  renew? (caller: Caller): Promise<Connector | undefined>
}

/**
 * One client's view of a hosted server. When the process dies or the remote forgets the session,
 * the next call gets a new one, which is told what the old one was.
 */
export class Upstream implements LinkOwner {
  readonly log: FastifyBaseLogger
  #use: Use = { scope: 'call', account: '', session: NOBODY, roots: false }
  #audience = new Audience('call', NOBODY)
  #link: Promise<Link> | undefined
  #isClosed = false
  #restart: NodeJS.Timeout | undefined
  /** The requests that have set the server up, by what each has set. */
  readonly #setup = new Map<string, { method: string, params: JsonObject }>()
  readonly #nobody: Caller
  readonly #lists = new KeptLists()

  constructor (
    private connect: Connector,
    readonly timeout: number,
    caller: Caller
  ) {
    this.#nobody = nobodyOn(caller)
    this.log = caller.leg.log
  }

  get account (): string {
    return this.#use.account
  }

  serve (use: Use): void {
    this.#use = use
    this.#audience = new Audience(use.scope, use.session)
  }

  /** A timeout aborts the fork, so the audience knows that the server may still work on it. */
  readonly handle = (call: Call): Promise<JsonObject> =>
    this.#lists.answer(call, () => this.#ask(call.fork()))

  readonly #ask = (call: Call): Promise<JsonObject> => this.#audience.during(call, async () => {
    const result = await this.#send(call).catch(async (error: unknown) => {
      if (!(error instanceof Forgotten)) throw error
      this.connect = await this.#use.renew?.(call.caller) ?? this.connect
      return this.#send(call)
    })
    this.#remember(call)
    return result
  })

  /** Later requests wait for it, since on HTTP they could overtake it. */
  notify (notification: JsonObject): void {
    this.#link = this.#link?.then(async (link) => {
      await link.send(notification)
      return link
    })
    this.#link?.catch(() => {})
  }

  recipientFor (call: Call | undefined): Recipient {
    const recipient = this.#lists.watching(call?.recipient ?? this.#audience)
    return this.#use.roots ? recipient : withoutRootsQuestions(recipient)
  }

  giveWay (): void {
    this.#use.end?.()
    this.close()
  }

  ping (): void {
    requestFor(this.#nobody, this.handle, 'ping', {}).catch(() => {})
  }

  /** A server that hangs is replaced. One that is only slow with a call is left alone. */
  onSilence (link: Link): void {
    const hang = setTimeout(() => {
      this.log.error('Closed an upstream MCP server that has stopped answering')
      link.close(new UpstreamFault('The upstream server stopped answering, and was closed.'))
    }, Math.min(PING_MS, this.timeout * 0.9)).unref()
    const { method, params } = probeFor(this.#setup.has('initialize') ? 'handshake' : 'modern')
    requestFor(this.#nobody, link.request, method, params)
      .catch(() => {})
      .finally(() => clearTimeout(hang))
  }

  /** A subscriber may never call again, and would hear no more. */
  onLost (): void {
    clearTimeout(this.#restart)
    if (this.#isClosed || this.#subscribedUris().length === 0) return
    const restart = (): Promise<unknown> => this.#connected().catch(() => this.onLost())
    this.#restart = setTimeout(restart, RESTART_MS).unref()
  }

  close (): void {
    this.#isClosed = true
    this.#link?.then((link) => link.close(), () => {})
  }

  async #send (call: Call): Promise<JsonObject> {
    const link = await call.unlessAborted(this.#connected())
    return link.request(call).catch((error: unknown) => {
      if (error instanceof Forgotten) link.retire()
      throw error
    })
  }

  async #connected (): Promise<Link> {
    if (this.#isClosed) throw new UpstreamFault('The upstream server was closed.')
    const known = this.#link
    if (known === undefined) return (this.#link = this.#connect())
    const link = await known
    if (link.isOpen) return link
    if (this.#link === known) this.#link = undefined
    return this.#connected()
  }

  async #connect (): Promise<Link> {
    this.#lists.forget()
    let link: Link | undefined
    try {
      link = await Link.open(this, this.connect)
      await this.#repeatSetup(link)
      return link
    } catch (error) {
      link?.close()
      this.#link = undefined
      // It has become another server, as by an upgrade, so its era must be found again.
      if (error instanceof JsonRpcError && !(error instanceof UpstreamFault)) this.giveWay()
      throw error
    }
  }

  async #repeatSetup (link: Link): Promise<void> {
    if (this.#setup.size === 0) return
    for (const { method, params } of this.#setup.values()) {
      const repeated = link.request(new Call({ id: 0, method, params }, this.#nobody))
      if (method !== 'initialize') await repeated.catch(() => {})
      else await repeated.then(() => link.send({ method: 'notifications/initialized' }))
    }
    announceAll(this.#use.session, LIST_NAMES, this.#subscribedUris())
  }

  #subscribedUris (): unknown[] {
    return [...this.#setup.values()]
      .filter(({ method }) => method === 'resources/subscribe')
      .map(({ params }) => params.uri)
  }

  #remember ({ method, params }: Call): void {
    if (method === 'initialize' || method === 'logging/setLevel') {
      this.#setup.set(method, { method, params })
    } else if (method === 'resources/subscribe') {
      this.#setup.set(`uri ${params.uri}`, { method, params: { uri: params.uri } })
    } else if (method === 'resources/unsubscribe') {
      this.#setup.delete(`uri ${params.uri}`)
    }
  }
}
