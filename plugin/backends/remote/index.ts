import type {
  ForEachOwner, HostedServer, HostedServerOptions, Remote
} from '../../../types/hosted.js'
import type { Kind } from '../../hosted/backend.js'
import { hostedServer } from '../../hosted/index.js'
import { digest } from '../../protocol/digest.js'
import { checkRemote, type Target } from './target.js'
import { RemoteWire } from './wire.js'

/**
 * Hosts a server that speaks Streamable HTTP at another URL, for clients of both eras.
 *
 * @example
 * const server = remoteServer({ url: 'https://search.internal/mcp', headers: { authorization } })
 * await app.register(mcpEra, server.legs)
 */
export function remoteServer (
  remote: ForEachOwner<Remote>, options: HostedServerOptions = {}
): HostedServer {
  const kind: Kind<Target> = {
    check: checkRemote,
    // Some services put a key into the path. The query is left out, so that its key can change.
    nameOf: ({ url }) => digest(url.origin + url.pathname),
    connect: async (target, user) => new RemoteWire(target, user, typeof remote === 'function')
  }
  return hostedServer('remoteServer', kind, remote as ForEachOwner<Target>, options)
}

export type { HostedServer, HostedServerOptions, Remote }
