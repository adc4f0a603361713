import type { HostedServer, HostedServerOptions, Program, Remote } from '../../types/hosted.js'
import type { Server, SessionOptions } from '../../types/server.js'
import { remoteServer } from '../backends/remote/index.js'
import { stdioServer } from '../backends/stdio/index.js'
import { typedServer } from '../backends/typed/index.js'
import { Cancelled } from '../call/errors.js'
import { METHOD_NOT_FOUND } from '../protocol/codes.js'
import { type Arguments, targetOf, UsageError } from './arguments.js'
import { readConfig } from './config.js'
import { say } from './log.js'

/** What is known of a hosted server from the last list that it was asked for. */
export interface Status { era?: string | undefined, tools?: number, error?: string }

export interface Hosted { server: Server, statuses: Map<string, Status> }

/** What a fault tells a client beside its cause. The time in it would make each line a new one. */
const ADVICE = / (Try again in|The call may have run) .*/

export function serversOf (given: Arguments, version: string): Hosted {
  // With an issuer, the subject of a token is the owner. Otherwise all callers are one.
  const sessions: SessionOptions = given.issuer === undefined ? { owner: () => 'local' } : {}
  const options: HostedServerOptions = { sessions, shared: given.shared, roots: given.roots }
  const statuses = new Map<string, Status>()

  function host (name: string, target: Program | Remote, place = ''): HostedServer {
    try {
      const server = 'url' in target ? remoteServer(target, options) : stdioServer(target, options)
      reportLists(name, server, statuses)
      return server
    } catch (error) {
      throw new UsageError(place + (error as Error).message.replace(/^fastify-mcp-era: /, ''))
    }
  }

  const only = targetOf(given)
  if (only !== undefined) return { server: host('server', only), statuses }
  const server = typedServer({ name: 'fastify-mcp-era', version }, { sessions })
  for (const { name, target, offers, place } of readConfig(given.config as string)) {
    const tools = (tool: { name: string }): boolean => offers(tool.name)
    server.mount(host(name, target, `${place}: `), { prefix: name, tools })
  }
  return { server, statuses }
}

/** Prints a line for the server when its tools are first listed, and whenever that line changes. */
function reportLists (name: string, server: HostedServer, statuses: Map<string, Status>): void {
  let counted = 0
  function report (status: Status): void {
    const { era, tools, error } = status
    if (JSON.stringify(status) === JSON.stringify(statuses.get(name))) return
    statuses.set(name, status)
    say(`${name}: ${error ?? `${era} era, ${tools} ${tools === 1 ? 'tool' : 'tools'}`}`)
  }

  statuses.set(name, {})
  server.use(async ({ method, params }, next) => {
    if (method !== 'tools/list') return next()
    try {
      const page = await next()
      counted = (params.cursor === undefined ? 0 : counted) + [page.tools].flat().length
      if (typeof page.nextCursor !== 'string') report({ era: server.upstreamEra(), tools: counted })
      return page
    } catch (error) {
      const { code, message } = error as Error & { code?: unknown }
      if (code === METHOD_NOT_FOUND) report({ era: server.upstreamEra(), tools: 0 })
      else if (!(error instanceof Cancelled)) report({ error: message.replace(ADVICE, '') })
      throw error
    }
  })
}
