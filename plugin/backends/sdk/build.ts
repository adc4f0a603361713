import type { Transport } from '@modelcontextprotocol/server'
import type { SdkFactory, SdkFactoryContext } from '../../../types/sdk.js'
import { limitsOf } from '../../limits/limits.js'
import { objectOrEmpty } from '../../protocol/json.js'
import type { Caller, LocalCaller } from '../../sessions/caller.js'
import type { Connection, LegSettings } from '../../sessions/engine.js'
import { checkMessage } from './check-message.js'
import { Guard } from './guard.js'
import { authInfoOf, toWebRequest } from './web-request.js'

export interface BuiltServer {
  /** What the factory returned. */
  product: { connect (transport: Transport): unknown }
  /** The low-level server that is the product, or is inside it. */
  server: object
  guard: Guard
  /** For a server that can do without handlers of its own for a session's subscriptions. */
  acceptSubscriptions? (): void
  /** For a server that speaks the modern era itself. One with no `request` serves many calls. */
  openModern? (leg: LegSettings, request: Request | undefined): Connection | Promise<Connection>
}

const { argumentValues } = limitsOf()
const used = new WeakSet<object>()
let loading: Promise<typeof import('./v2/index.js') | undefined> | undefined

/** What serves a server of SDK 2.x, if the app has that package. */
export function loadV2 (): NonNullable<typeof loading> {
  return (loading ??= import('./v2/index.js').catch((error: unknown) => {
    if (objectOrEmpty(error).code !== 'ERR_MODULE_NOT_FOUND') throw error
    return undefined
  }))
}

/** The factory's argument. A server for all callers must not be made from the first of them. */
export function factoryContext (
  { era }: Pick<LegSettings, 'era'>, caller: LocalCaller, isForAll: boolean
): SdkFactoryContext {
  if (isForAll) {
    return {
      era: 'modern',
      get request (): never {
        throw new Error('With "shared: true" the factory has no request. Use "shared: \'owner\'".')
      }
    }
  }
  return {
    era: era === 'modern' ? 'modern' : 'legacy',
    authInfo: authInfoOf(caller),
    requestInfo: toWebRequest(caller),
    request: caller.request
  }
}

/** Gets a new server from the factory, and makes it safe to run calls on. */
export async function build (
  factory: SdkFactory, context: SdkFactoryContext, leg: LegSettings, log: Caller['log']
): Promise<BuiltServer> {
  const product = await factory(context) as BuiltServer['product']
  if (typeof objectOrEmpty(product).connect !== 'function') {
    throw new Error('The factory must return a server that has connect(transport).')
  }
  const inner = objectOrEmpty(objectOrEmpty(product).server)
  const server: object = typeof inner.connect === 'function' ? inner : product
  if (used.has(server)) {
    throw new Error('The factory must return a new server each time. A reused one shows one ' +
      'caller\'s data to the next.')
  }
  used.add(server)
  const settings = { exposeErrors: leg.exposeErrors, log, argumentValues }
  return (await loadV2())?.adopt(product, server, settings) ??
    { product, server, guard: new Guard(product, server, settings, checkMessage) }
}
