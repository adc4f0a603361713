import { ProtocolError, type Server } from '@modelcontextprotocol/server'
import { INVALID_PARAMS } from '../protocol/codes.js'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'

/** Characters of JSON that a client can make a session hold. */
export const MAX_STATE = 128 * 1024

/** What a client has told its session, which is enough to build the session again. docs/cluster.md gives the format. */
export class SessionState {
  subscriptions = new Set<string>()
  logLevel: string | undefined

  constructor (readonly initialize: JsonObject) {}

  /** Corrupt text gives a state whose `initialize` no server accepts. */
  static parse (text: string): SessionState {
    try {
      const { initialize, subscriptions, logLevel } = objectOrEmpty(JSON.parse(text))
      return Object.assign(new SessionState(objectOrEmpty(initialize)), { subscriptions: new Set(subscriptions as string[]), logLevel })
    } catch {
      return new SessionState({})
    }
  }

  toString (): string {
    return JSON.stringify({ initialize: this.initialize, subscriptions: [...this.subscriptions], logLevel: this.logLevel })
  }

  /** Notes each change that `server` agrees to, and answers it only after `save`. */
  follow (server: Server, save: () => Promise<void>): void {
    const note = (method: string, change: (params: JsonObject) => void): void => {
      server.use(method, async (request, context, next) => {
        const result = await next(request, context)
        change(objectOrEmpty(request.params))
        await save()
        return result
      })
    }
    note('logging/setLevel', ({ level }) => { this.logLevel = String(level) })
    note('resources/unsubscribe', ({ uri }) => this.subscriptions.delete(String(uri)))
    note('resources/subscribe', ({ uri }) => {
      this.subscriptions.add(String(uri))
      if (this.toString().length <= MAX_STATE) return
      this.subscriptions.delete(String(uri))
      throw new ProtocolError(INVALID_PARAMS, `A session holds at most ${MAX_STATE / 1024} KiB of subscriptions. Unsubscribe from some.`)
    })
    if (server.getCapabilities().resources?.subscribe === true) acceptSubscriptions(server)
  }
}

/** `McpServer` has no handlers for these. A server that brings its own keeps them, and can refuse. */
function acceptSubscriptions (server: Server): void {
  for (const method of ['resources/subscribe', 'resources/unsubscribe'] as const) {
    try {
      server.assertCanSetRequestHandler(method)
    } catch {
      continue
    }
    server.setRequestHandler(method, () => ({}))
  }
}
