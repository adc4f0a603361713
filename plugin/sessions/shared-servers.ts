import { createHash } from 'node:crypto'
import type { SessionOptions } from '../../types/server.js'
import type { Connection, Scope } from '../call/backend.js'
import type { Call, Handler } from '../call/call.js'
import { type Identity, rightsOf } from '../call/caller.js'
import type { Result } from '../call/result.js'
import type { Shelf } from './entry.js'
import { ModernEntry, type ModernTable, relayCall } from './modern-table.js'
import type { Runner } from './runner.js'
import { Table } from './table.js'

/** Runs a call on a connection, and calls `release` when it has no more use for that. */
type RunOn =
  (connection: Connection, call: Call, release: () => void) => Result | Promise<Result>

class SharedServer extends ModernEntry {
  readonly isReplaceable = true
  connection!: Promise<Connection>
  handler!: Handler

  handlerFor (): Handler {
    return this.handler
  }

  protected release (): void {
    // One that failed to open has been reported to those who waited for it.
    this.connection.then((connection) => connection.close(), () => {})
  }
}

/** The connections that serve many modern calls: an owner's, or those of all callers. */
export class SharedServers {
  /** Those that no other instance needs to find. */
  readonly local: Table<SharedServer>
  readonly #ofOwners: Shelf
  readonly #ofOtherRights: Shelf
  readonly #ofAll: Shelf

  constructor (
    private readonly table: ModernTable,
    private readonly runner: Runner,
    options: SessionOptions,
    private readonly runOn: RunOn
  ) {
    this.local = new Table(options, table.accept)
    this.#ofOwners = table.newShelf(table.idleTimeout)
    this.#ofOtherRights = this.local.newShelf(table.idleTimeout)
    this.#ofAll = this.local.newShelf(undefined)
  }

  /** Tenants share nothing, so each has a server of its own. */
  forAll (call: Call): Result | Promise<Result> {
    const id = call.tenant ?? ''
    const identity = { owner: '', tenant: call.tenant, pathParams: '' }
    const server = this.local.get(id) ?? this.#add(this.local, this.#ofAll, id, identity, call)
    return server.handler(call)
  }

  async forOwner (call: Call): Promise<Result> {
    const { table } = this
    const identity = await Promise.resolve(call.caller.identify())
      .catch((error) => call.refuse(error))
    const id = idOf(identity, ...this.runner.backend.variantFor?.(call.caller) ?? [])
    const here = async (server: ModernEntry): Promise<Result> =>
      (server as SharedServer).handler(call)
    await table.join()
    return await table.visit(id, identity, call.caller, {
      shelf: this.#ofOwners,
      here,
      atPeer: (peer) => relayCall(peer, call),
      missing: async () => {
        if (!await table.reserve(id, identity)) return undefined
        const server =
          table.get(id) ??
            table.fill(id, () => this.#add(table, this.#ofOwners, id, identity, call))
        return { value: await here(server) }
      }
    }) as Result
  }

  #add (
    table: Table<ModernEntry>, shelf: Shelf, id: string, identity: Identity, first: Call
  ): SharedServer {
    this.table.throwIfClosed()
    const server =
      table.add(shelf, identity, first.caller, () => new SharedServer(id, identity, shelf))
    server.handler = this.#serve.bind(this, server)
    const scope = shelf === this.#ofAll ? 'process' : 'owner'
    server.connection = this.#open(table, server, first, scope)
    return server
  }

  async #open (
    table: Table<ModernEntry>, server: SharedServer, first: Call, scope: Scope
  ): Promise<Connection> {
    let connection: Connection | undefined
    try {
      const onClose = server.end.bind(server, 'closed')
      connection = await this.runner.backend.open({ caller: first.caller, scope, onClose })
      table.establish(server, connection.weigh?.())
      return connection
    } catch (error) {
      connection?.close()
      server.end('closed')
      first.refuse(error)
    }
  }

  async #serve (server: SharedServer, call: Call): Promise<Result> {
    server.beginUse()
    const connection = await server.connection
    const madeFor = connection.rights?.toSorted().join()
    const rights = madeFor === undefined ? undefined : rightsOf(call.caller).sort().join()
    if (rights === madeFor) return this.runOn(connection, call, () => server.endUse())

    // It was made from a token with other rights. It still marks the home of all of this owner's.
    server.endUse()
    const { local } = this
    const id = idOf(server, rights as string)
    return (local.get(id) ?? this.#add(local, this.#ofOtherRights, id, server, call)).handler(call)
  }
}

function idOf ({ owner, tenant, pathParams }: Identity, ...more: string[]): string {
  const name = JSON.stringify([owner, tenant, pathParams, ...more])
  return createHash('sha256').update(name).digest('hex')
}
