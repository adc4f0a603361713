import type { Era } from '../../types/classify.js'
import type { Leg } from '../../types/endpoint.js'
import type { Server } from '../../types/server.js'
import { protectedEndpoints } from '../endpoint/auth.js'
import { applyLimits, checkLimits, limitsOf } from '../limits/limits.js'
import { InvalidOption } from '../options/errors.js'
import { objectOrEmpty } from '../protocol/json.js'
import type { Engine } from '../sessions/engine.js'
import type { ServerEvent } from '../sessions/notifier.js'
import type { Tasks } from '../tasks/tasks.js'
import { Hooks } from './hooks.js'
import { Mount } from './mount.js'
import { checkSessionOptions, checkTaskOptions, type LayerOptions } from './options.js'
import { perEndpoint } from './per-endpoint.js'

const hooksByServer = new WeakMap<object, Hooks>()
const mountsByServer = new WeakMap<object, Set<Mount>>()

/** For the optional parts that extend a server. */
export function hooksOf (server: object): Hooks | undefined {
  return hooksByServer.get(server)
}

/** The tasks of each endpoint that a server is registered on. */
export function tasksOfServer (server: Server): Tasks[] {
  return Array.from(mountsByServer.get(server) as Set<Mount>, ({ tasks }) => tasks)
}

/** Makes what both kinds of server have. One server can stand behind several endpoints. */
export function createServer (engine: Engine, options: LayerOptions): Server {
  if (options.sessions !== false) checkSessionOptions(options.sessions)
  checkTaskOptions(options.tasks)
  checkLimits(options.limits)
  const hooks = new Hooks()
  const mounts = new Set<Mount>()
  const mountOf = perEndpoint((leg) => {
    const mount = new Mount(leg, engine, options, hooks)
    mounts.add(mount)
    const liftLimits = applyLimits(options.limits)
    leg.addHook('onClose', async () => {
      mounts.delete(mount)
      liftLimits()
    })
    return mount
  })
  const legOf = (era: Era): Leg => async (leg, { versions }) => {
    if (!protectedEndpoints.has(versions)) checkOwners(era, engine, options)
    mountOf(leg, versions).route(leg, era, versions[era])
  }
  const publish = (event: ServerEvent, audience: unknown): void => {
    const addressed = { ...event, tenant: tenantIn(audience, options) }
    for (const { notifier } of mounts) notifier.publish(addressed)
  }

  const server: Server = {
    legs: { modern: legOf('modern'), handshake: legOf('handshake') },
    notify: {
      toolsChanged: (audience) => publish({ kind: 'tools_list_changed' }, audience),
      promptsChanged: (audience) => publish({ kind: 'prompts_list_changed' }, audience),
      resourcesChanged: (audience) => publish({ kind: 'resources_list_changed' }, audience),
      resourceUpdated: (uri, audience) => {
        publish({ kind: 'resource_updated', uri: String(uri) }, audience)
      }
    },
    addHook (name, hook) {
      hooks.add(name, hook)
      return this
    },
    limits: () => limitsOf(options.limits),
    stats () {
      const all = Array.from(mounts, (mount) => mount.stats())
      const sum = (name: 'sessions' | 'streams' | 'calls'): number =>
        all.reduce((total, stats) => total + stats[name], 0)
      const ready = all.length > 0 && all.every((stats) => stats.ready)
      return { ready, sessions: sum('sessions'), streams: sum('streams'), calls: sum('calls') }
    },
    async endSessions (owner, audience) {
      if (typeof owner !== 'string' || owner === '') {
        throw new TypeError('endSessions takes the name of an owner, a string that is not empty.')
      }
      const whose = { owner, tenant: tenantIn(audience, options) }
      await Promise.all(Array.from(mounts, (mount) => mount.endSessions(whose)))
    }
  }
  hooksByServer.set(server, hooks)
  mountsByServer.set(server, mounts)
  return server
}

/** With no OAuth on the endpoint, only `sessions.owner` can name a caller. */
function checkOwners (era: Era, engine: Engine, { sessions }: LayerOptions): void {
  const { owner, maxPerOwner } = sessions || {}
  if (owner !== undefined) return
  const needs = 'needs "sessions.owner", or "auth" on the endpoint.'
  if (maxPerOwner !== undefined) throw new InvalidOption(`"sessions.maxPerOwner" ${needs}`)
  if (era === 'modern' && engine.shared === 'owner') {
    throw new InvalidOption(`"shared: 'owner'" ${needs}`)
  }
}

function tenantIn (audience: unknown, options: LayerOptions): string | undefined {
  if (audience === undefined) return undefined
  const fields = objectOrEmpty(audience)
  const { tenant } = fields
  if (typeof tenant === 'string' && tenant !== '') return tenant
  // With no tenants, `notify.toolsChanged` can be a listener, which gets arguments of any kind.
  if (options.tenant === undefined && !('tenant' in fields)) return undefined
  // A tenant that is missing or misplaced by mistake must not mean all of them.
  throw new TypeError('Pass { tenant }, a string that is not empty. To reach all, leave it out.')
}
