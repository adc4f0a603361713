import type { SdkFactory, SdkServerOptions } from '../../../types/sdk.js'
import type { Engine } from '../../sessions/engine.js'
import { build, factoryContext, loadV2 } from './build.js'
import { HandshakeConnection } from './handshake.js'
import { HeaderIndex, PlainTools } from './header-index.js'
import { nameFor } from './name.js'
import { OldServer } from './translate/old-server.js'
import { Translator } from './translate/translator.js'

/** Answers calls with the servers that a factory makes. */
export function sdkEngine (factory: SdkFactory, shared: SdkServerOptions['shared']): Engine {
  const plainTools = new PlainTools()
  return {
    // As the SDK's own transport does.
    takesBatchesInAnyRevision: true,
    needsAuthInfo: true,
    isStateless: false,
    methodBeforeListen: 'server/discover',
    shared,
    attach: (leg) => leg.addHook('onReady', async () => { await loadV2() }),
    nameFor: (caller) => nameFor(factory, caller),
    async open (leg, caller, session) {
      const isShared = leg.era === 'modern' && Boolean(shared)
      const context = factoryContext(leg, caller, isShared && shared === true)
      const built = await build(factory, context, leg, isShared ? leg.log : caller.log)
      if (leg.era === 'handshake') {
        return new HandshakeConnection(built, leg.revisions, session).open()
      }
      if (built.openModern) return built.openModern(leg, isShared ? undefined : context.requestInfo)

      const headers = isShared ? new HeaderIndex() : plainTools
      const server = new OldServer(built, leg, headers, isShared)
      await server.open(caller)
      return new Translator(server, headers)
    }
  }
}
