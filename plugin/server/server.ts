import type { Era } from '../../types/classify.js'
import type { Leg } from '../../types/endpoint.js'
import type { Server } from '../../types/server.js'
import type { Engine } from '../session/engine.js'
import type { ServerEvent } from '../session/notifier.js'
import { Mount } from './mount.js'
import { checkSessionOptions, type LayerOptions } from './options.js'
import { perEndpoint } from './per-endpoint.js'

/** Makes the legs and `notify` of a server. One server can stand behind several endpoints. */
export function createServer (engine: Engine, options: LayerOptions): Server {
  if (options.sessions !== false) checkSessionOptions(options.sessions)
  const mounts = new Set<Mount>()
  const mountOf = perEndpoint((leg) => {
    const mount = new Mount(leg, engine, options)
    mounts.add(mount)
    leg.addHook('onClose', async () => { mounts.delete(mount) })
    return mount
  })
  const legOf = (era: Era): Leg => async (leg, { versions }) => {
    mountOf(leg, versions).route(leg, era, versions[era])
  }
  const publish = (event: ServerEvent): void => {
    for (const { notifier } of mounts) notifier.publish(event)
  }
  return {
    legs: { modern: legOf('modern'), handshake: legOf('handshake') },
    notify: {
      toolsChanged: () => publish({ kind: 'tools_list_changed' }),
      promptsChanged: () => publish({ kind: 'prompts_list_changed' }),
      resourcesChanged: () => publish({ kind: 'resources_list_changed' }),
      resourceUpdated: (uri) => publish({ kind: 'resource_updated', uri: String(uri) })
    }
  }
}
