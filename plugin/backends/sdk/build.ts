import type { SdkFactory, SdkFactoryContext } from '../../../types/sdk.js'
import type { Scope } from '../../call/backend.js'
import { type Caller, holdsRights, rightsOf } from '../../call/caller.js'
import { objectOrEmpty } from '../../protocol/json.js'
import { Guard } from './guard.js'
import type { Product } from './transport.js'
import { authInfoOf, toWebRequest } from './web-request.js'
import { createScale } from './weight.js'

/** A server that the factory has made, and that is safe to run calls on. */
export interface BuiltServer {
  /** What the factory returned. */
  product: Product
  /** The low-level server that is the product, or is inside it. */
  server: object
  guard: Guard
  origin: Origin
}

/** What is known of how a server was made. */
class Origin {
  bytes = 0
  /** Set once its factory has looked at the caller, whose rights it may then have built in. */
  rights: string[] | undefined
  #servesNarrowerCaller = false

  constructor (private readonly ofFirstCaller: string[]) {}

  noteCaller (caller: Caller): void {
    if (this.rights !== undefined || this.ofFirstCaller.length === 0) return
    this.#servesNarrowerCaller ||= !holdsRights(rightsOf(caller), this.ofFirstCaller)
  }

  /** A handler can keep the factory's argument, and look only when it serves someone else. */
  noteLook (): void {
    if (this.#servesNarrowerCaller) {
      throw new Error('The factory\'s argument is of a request with wider rights than a later ' +
        'one. Read it in the factory, or read the handler\'s own authInfo.')
    }
    this.rights = this.ofFirstCaller
  }
}

const used = new WeakSet<object>()

/** Gets new servers from a factory. */
export class Builder {
  /** Whether all that it has made for modern calls are written for that era. Unknown at first. */
  knowsModernEra: boolean | undefined
  readonly closing = new Set<Promise<unknown>>()
  readonly #weigh = createScale()

  constructor (private readonly factory: SdkFactory) {}

  async build (caller: Caller, scope: Scope): Promise<BuiltServer> {
    const origin = new Origin(scope === 'process' ? [] : rightsOf(caller))
    const make = (): ReturnType<SdkFactory> =>
      this.factory(scope === 'process' ? FOR_ALL : factoryContext(caller, origin))
    // Only a server that may outlive its request is counted against a budget.
    const isBrief = scope === 'call' && this.knowsModernEra === true
    const { product, bytes } = isBrief
      ? { product: await make(), bytes: 0 }
      : await this.#weigh(make)
    origin.bytes = bytes

    const server = serverIn(product)
    const { era, exposeErrors, limits: { argumentValues } } = caller.leg
    if (era === 'modern' && this.knowsModernEra !== false) this.knowsModernEra = 'use' in server
    const log = scope === 'call' ? caller.log : caller.leg.log
    const { closing } = this
    const guard = new Guard(product, server, { exposeErrors, log, argumentValues, closing })
    return { product: product as Product, server, guard, origin }
  }

  /** Makes a server only to read its name, which both SDKs keep in a private field. */
  async nameFor (caller: Caller | undefined): Promise<string | undefined> {
    const context = caller === undefined ? FOR_ALL : factoryContext(caller, new Origin([]))
    const product = objectOrEmpty(await this.factory(context))
    const server = objectOrEmpty(product.server ?? product)
    discard(server)
    const { name } = objectOrEmpty(server._serverInfo)
    return typeof name === 'string' ? name : undefined
  }
}

/** Closing a server that was never connected would not tell its code to release what it holds. */
export function discard (server: { onclose?: unknown }): void {
  if (typeof server.onclose === 'function') server.onclose()
}

function serverIn (product: unknown): object {
  if (typeof objectOrEmpty(product).connect !== 'function') {
    throw new Error('The factory must return a server that has connect(transport).')
  }
  const inner = objectOrEmpty(objectOrEmpty(product).server)
  const server = typeof inner.connect === 'function' ? inner : product as object
  if (used.has(server)) {
    throw new Error('The factory must return a new server each time. A reused one shows one ' +
      'caller\'s data to the next.')
  }
  used.add(server)
  return server
}

/** A server for all callers must not be made from the first of them. */
const FOR_ALL: SdkFactoryContext = {
  era: 'modern',
  get request (): never {
    throw new Error('With "shared: true" the factory has no request. Use "shared: \'owner\'".')
  }
}

function factoryContext (caller: Caller, origin: Origin): SdkFactoryContext {
  let requestInfo: Request | undefined
  const lookedAt = (): Caller => {
    origin.noteLook()
    return caller
  }
  return {
    era: caller.leg.era === 'modern' ? 'modern' : 'legacy',
    get authInfo () { return authInfoOf(lookedAt()) },
    get requestInfo () { return (requestInfo ??= toWebRequest(lookedAt())) },
    get request () { return lookedAt().request as SdkFactoryContext['request'] }
  }
}
