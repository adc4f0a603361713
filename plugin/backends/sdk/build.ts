import type { SdkFactory, SdkFactoryContext } from '../../../types/sdk.js'
import type { Scope } from '../../call/backend.js'
import { type Caller, rightsOf } from '../../call/caller.js'
import { objectOrEmpty } from '../../protocol/json.js'
import type { BuiltServer } from './built-server.js'
import { checkMessage } from './check-message.js'
import type { Origin } from './checked-connection.js'
import { Guard } from './guard.js'
import type { Product } from './transport.js'
import { authInfoOf, toWebRequest } from './web-request.js'
import { createScale } from './weight.js'

export interface Made { built: BuiltServer, origin: Origin }

const used = new WeakSet<object>()
let loading: Promise<typeof import('./v2/index.js') | undefined> | undefined

/** What serves a server of SDK 2.x, if the app has that package. */
export function loadV2 (): NonNullable<typeof loading> {
  return (loading ??= import('./v2/index.js').catch((error: unknown) => {
    if (objectOrEmpty(error).code !== 'ERR_MODULE_NOT_FOUND') throw error
    return undefined
  }))
}

/** Gets new servers from a factory, and makes them safe to run calls on. */
export class Builder {
  /** Whether its servers are written for the modern era, once it has made one. */
  knowsModernEra: boolean | undefined
  readonly #weigh = createScale()

  constructor (private readonly factory: SdkFactory) {}

  async build (caller: Caller, scope: Scope): Promise<Made> {
    const origin: Origin = { bytes: 0 }
    const make = (): unknown =>
      this.factory(scope === 'process' ? FOR_ALL : factoryContext(caller, origin))
    // Only a server that may outlive its request is counted against a budget.
    const isBrief = scope === 'call' && this.knowsModernEra === true
    const { product, bytes } = isBrief
      ? { product: await make(), bytes: 0 }
      : await this.#weigh(make)
    origin.bytes = bytes

    const server = serverIn(product)
    this.knowsModernEra = 'use' in server
    const { exposeErrors, limits: { argumentValues } } = caller.leg
    const log = scope === 'call' ? caller.log : caller.leg.log
    const settings = { exposeErrors, log, argumentValues }
    const own = product as Product
    const built = (await loadV2())?.adopt(own, server, settings) ??
      { product: own, server, guard: new Guard(own, server, settings, checkMessage) }
    return { built, origin }
  }

  /** Makes a server only to read its name, which both SDKs keep in a private field. */
  async nameFor (caller: Caller | undefined): Promise<string | undefined> {
    const context = caller === undefined ? FOR_ALL : factoryContext(caller, { bytes: 0 })
    const product = objectOrEmpty(await this.factory(context))
    const server = objectOrEmpty(product.server ?? product)
    // It was never connected, so closing it would not tell the factory to release what it holds.
    if (typeof server.onclose === 'function') server.onclose()
    const { name } = objectOrEmpty(server._serverInfo)
    return typeof name === 'string' ? name : undefined
  }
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

/** A factory that looks at its caller may build that caller's rights into the server. */
function factoryContext (caller: Caller, origin: Origin): SdkFactoryContext {
  let requestInfo: Request | undefined
  const lookedAt = (): Caller => {
    origin.rights ??= rightsOf(caller)
    return caller
  }
  return {
    era: caller.leg.era === 'modern' ? 'modern' : 'legacy',
    get authInfo () { return authInfoOf(lookedAt()) },
    get requestInfo () { return (requestInfo ??= toWebRequest(lookedAt())) },
    get request () { return lookedAt().request as SdkFactoryContext['request'] }
  }
}
