import type { ForEachOwner, HostedServer, HostedServerOptions } from '../../types/hosted.js'
import type { Server } from '../../types/server.js'
import { aBoolean, aDuration, checkOptions, type Rule } from '../options/check.js'
import { InvalidOption } from '../options/errors.js'
import type { Mount } from '../server/mount.js'
import { aSharing, SERVER_OPTIONS } from '../server/options.js'
import { createServer, insides } from '../server/server.js'
import { HostedBackend, type Kind } from './backend.js'

const OPTIONS: Record<string, Rule> = {
  shared: aSharing, roots: aBoolean, timeout: aDuration, ...SERVER_OPTIONS
}

/** What `stdioServer` and `remoteServer` make. `name` is the one of them that was called. */
export function hostedServer<Target extends object> (
  name: string, kind: Kind<Target>, source: ForEachOwner<Target>, options: HostedServerOptions
): HostedServer {
  checkOptions(name, options, OPTIONS)
  if (typeof source === 'function' && options.shared === true) {
    throw new InvalidOption(`${name} with a function gives each owner its own, so "shared" must ` +
      'not be true. Use "owner".')
  }
  const backend = new HostedBackend(kind, source, options, ({ leg }) =>
    (insides.get(server)?.mounts.get(leg.versions) as Mount).modernSide)
  const server: Server = createServer(backend, {
    ...options,
    sessions: options.sessions ?? {},
    needsOwners: options.shared === 'owner' ? "shared: 'owner'" : undefined
  })
  return Object.assign(server, { upstreamEra: () => backend.lastEra })
}
