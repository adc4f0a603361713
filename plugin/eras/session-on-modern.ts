import type { Connection, OpenContext } from '../call/backend.js'
import type { Call } from '../call/call.js'
import { Cancelled } from '../call/errors.js'
import { NOBODY, type Recipient } from '../call/recipient.js'
import { RESOURCE_NOT_FOUND } from '../protocol/codes.js'
import { LIST_NAMES } from '../protocol/events.js'
import { JsonRpcError } from '../protocol/json-rpc-error.js'
import { isObject, type JsonObject, objectOrEmpty } from '../protocol/json.js'
import { checkLogLevel } from '../protocol/log-levels.js'
import { SERVER_INFO_KEY } from '../protocol/meta.js'
import { stringAt } from '../protocol/params.js'
import { withoutAnnouncements } from './envelope.js'
import { announceAll, listen, listenParams } from './listening.js'
import { modernCallLike, type ModernSide, requestOn, serveOn } from './modern-side.js'
import { revisionFor, wrapOutputSchema } from './older-revisions.js'

/** How long a session waits before it listens again to a server that has ended its stream. */
const RELISTEN_MS = 1000

/** Gives the handshake era to a server that is reached only in the modern one. */
export class SessionOnModern implements Connection {
  readonly #session: Recipient
  #announcedLists: string[] = []
  #uris: string[] = []
  #stream: Call | undefined
  /** Each change of the subscriptions builds on the one before. */
  #changes: Promise<unknown> = Promise.resolve()
  #relisten: NodeJS.Timeout | undefined
  #isClosed = false
  /** The tools whose listed output is `{ result }`, since it might not be an object. */
  readonly #wrapped = new Set<unknown>()

  constructor (private readonly side: ModernSide, { session = NOBODY }: OpenContext) {
    this.#session = session
  }

  readonly handle = async (call: Call): Promise<JsonObject> => {
    switch (call.method) {
      case 'initialize': return this.#initialize(call)
      case 'ping': return {}
      // The session keeps the level, and each modern request repeats it.
      case 'logging/setLevel':
        checkLogLevel(call.params.level, 'params/level')
        return {}
      case 'resources/subscribe': return this.#subscribe(call, true)
      case 'resources/unsubscribe': return this.#subscribe(call, false)
      case 'tools/list': return this.#wrapSchemas(await serveOn(this.side, call))
      case 'tools/call': return this.#wrapOutput(await serveOn(this.side, call), call)
      default: return serveOn(this.side, call)
    }
  }

  close (): void {
    this.#isClosed = true
    clearTimeout(this.#relisten)
    this.#stream?.abort(new Cancelled('The session has ended.'))
  }

  async #initialize (call: Call): Promise<JsonObject> {
    const described = await requestOn(this.side, call, 'server/discover', {})
    const capabilities = objectOrEmpty(described.capabilities)
    const result = {
      protocolVersion: revisionFor(call.params.protocolVersion, call.caller.leg.versions.handshake),
      capabilities,
      serverInfo: objectOrEmpty(described._meta)[SERVER_INFO_KEY] ?? { name: '', version: '' },
      instructions: described.instructions
    }
    if (this.#session === NOBODY) return withoutAnnouncements(result)
    this.#announcedLists = LIST_NAMES.filter((it) => objectOrEmpty(capabilities[it]).listChanged)
    if (this.#announcedLists.length > 0) await this.#change(call, (uris) => uris).catch(() => {})
    return result
  }

  async #subscribe (call: Call, isWanted: boolean): Promise<JsonObject> {
    const uri = stringAt('uri', call.params.uri)
    const others = (uris: string[]): string[] => uris.filter((other) => other !== uri)
    await this.#change(call, (uris) => isWanted ? [...others(uris), uri] : others(uris))
    if (!isWanted || this.#uris.includes(uri)) return {}
    throw new JsonRpcError(RESOURCE_NOT_FOUND, 'The server takes no subscription to this.', { uri })
  }

  /** A stream's filter is fixed, so a new stream takes over from the old one. */
  #change (call: Call, change: (uris: string[]) => string[]): Promise<void> {
    const changing = this.#changes.then(async () => {
      const { side } = this
      const params = listenParams(change(this.#uris))
      const stream = modernCallLike(call, side.leg, 'subscriptions/listen', params)
      const old = this.#stream
      const onEnd = (): void => {
        if (this.#stream === stream || old === undefined) this.#listenAgainSoon(call)
      }
      this.#uris = await listen(stream, side.handle, (sent) => this.#session.notify(sent), onEnd)
      old?.abort(new Cancelled('The subscriptions have changed.'))
      this.#stream = stream
      if (this.#isClosed) this.close()
    })
    this.#changes = changing.catch(() => {})
    return changing
  }

  #listenAgainSoon (call: Call): void {
    this.#stream = undefined
    clearTimeout(this.#relisten)
    if (this.#isClosed || this.#announcedLists.length + this.#uris.length === 0) return
    const announce = (): void => announceAll(this.#session, this.#announcedLists, this.#uris)
    this.#relisten = setTimeout(() => {
      this.#change(call, (uris) => uris).then(announce, () => {})
    }, RELISTEN_MS).unref()
  }

  #wrapSchemas (result: JsonObject): JsonObject {
    const tools = [result.tools].flat().filter(isObject).map((tool) => {
      const { name, outputSchema } = tool
      this.#wrapped.delete(name)
      if (!isObject(outputSchema) || outputSchema.type === 'object') return tool
      this.#wrapped.add(name)
      return { ...tool, outputSchema: wrapOutputSchema(outputSchema) }
    })
    return { ...result, tools }
  }

  #wrapOutput (result: JsonObject, { name }: Call): JsonObject {
    const { structuredContent: value } = result
    if (value === undefined || (isObject(value) && !this.#wrapped.has(name))) return result
    return { ...result, structuredContent: { result: value } }
  }
}
