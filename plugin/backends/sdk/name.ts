import type { SdkFactory } from '../../../types/sdk.js'
import { objectOrEmpty } from '../../protocol/json.js'
import type { LocalCaller } from '../../sessions/caller.js'
import { factoryContext } from './build.js'

/** Makes a server only to read its name, which both SDKs keep in a private field. */
export async function nameFor (
  factory: SdkFactory, caller: LocalCaller | undefined
): Promise<string | undefined> {
  const era = caller?.request.mcpEra ?? 'modern'
  const context = factoryContext({ era }, caller as LocalCaller, caller === undefined)
  const product = objectOrEmpty(await factory(context))
  const server = objectOrEmpty(product.server ?? product)
  // It was never connected, so closing it would not tell the factory to release what it holds.
  if (typeof server.onclose === 'function') server.onclose()
  const { name } = objectOrEmpty(server._serverInfo)
  return typeof name === 'string' ? name : undefined
}
