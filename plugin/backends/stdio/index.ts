import type {
  ForEachOwner, HostedServer, HostedServerOptions, Program
} from '../../../types/hosted.js'
import { hostedServer } from '../../hosted/index.js'
import { Programs } from './program.js'

/**
 * Hosts a program that speaks MCP on its stdin and stdout, for clients of both eras.
 *
 * @example
 * const server = stdioServer({ command: 'mcp-server-memory' }, { shared: true })
 * await app.register(mcpEra, server.legs)
 */
export function stdioServer (
  program: ForEachOwner<Program>, options: HostedServerOptions = {}
): HostedServer {
  const programs = new Programs(() => server.limits().processes)
  const server: HostedServer = hostedServer('stdioServer', programs, program, options)
  return server
}
