import type { Viewer } from '../../../../types/catalog.js'
import type { Era } from '../../../../types/classify.js'
import type { JsonObject } from '../../../protocol/json.js'
import type { HandlerContext } from '../context.js'
import { FixedResult } from '../results.js'
import { type Entry, isVisible } from './access.js'
import { decodeCursor, encodeCursor, unknownCursor } from './cursor.js'

export interface Listed { readonly listings: Record<Era, JsonObject> }

type Rows = ReadonlyArray<Entry<Listed>>

/** The entries of one kind, and the pages of their list. */
export class Listing<Item extends Listed> {
  /** Stays true when the last entry is removed, since clients have been told of the capability. */
  wasUsed = false
  readonly #entries = new Map<string, Entry<Item>>()
  /** Made for the first request after a change. */
  #snapshot: { rows: Rows, variesByCaller: boolean, pages: Map<string, FixedResult> } | undefined

  /** `field` is where a result has the list. With no `pageSize`, there is one page. */
  constructor (private readonly field: string, private readonly pageSize = Infinity) {}

  get (key: unknown): Entry<Item> | undefined {
    return this.#entries.get(key as string)
  }

  values (): Iterable<Entry<Item>> {
    return this.#entries.values()
  }

  add (entry: Entry<Item>): void {
    this.#entries.set(entry.key, entry)
    this.wasUsed = true
    this.#snapshot = undefined
  }

  delete (key: string): void {
    this.#entries.delete(key)
    this.#snapshot = undefined
  }

  /** Returns the result or its promise. */
  page (context: HandlerContext): unknown {
    const after = this.#cursorOf(context)
    const { rows, variesByCaller, pages } = this.#snapshot ??= {
      rows: this.#inOrder([...this.values()]),
      variesByCaller: [...this.values()].some(({ visible }) => visible !== undefined),
      pages: new Map<string, FixedResult>()
    }
    const start = indexAfter(rows, after)
    if (variesByCaller) return this.#privatePage(rows, start, context)

    const name = `${context.era} ${start}`
    let page = pages.get(name)
    if (page === undefined) {
      page = new FixedResult(this.#result(rows.slice(start, start + this.pageSize + 1), context))
      // A cursor from before a change can start anywhere, and all those pages would fill the heap.
      if (start % this.pageSize === 0) pages.set(name, page)
    }
    return page
  }

  /** A page of the entries together with more that were found for this caller. */
  async pageWith (context: HandlerContext, findMore: () => Promise<Rows>): Promise<JsonObject> {
    const after = this.#cursorOf(context)
    const more = await findMore()
    const byKey = new Map<string, Entry<Listed>>(this.#entries)
    for (const row of more) {
      if (!byKey.has(row.key)) byKey.set(row.key, row)
    }
    const rows = this.#inOrder([...byKey.values()])
    return this.#privatePage(rows, indexAfter(rows, after), context)
  }

  /** https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/caching */
  async #privatePage (rows: Rows, start: number, viewer: Viewer): Promise<JsonObject> {
    let shown: Rows = []
    const wanted = this.pageSize + 1
    for (let from = start; from < rows.length && shown.length < wanted; from += wanted) {
      const some = rows.slice(from, from + wanted)
      const isShown = await Promise.all(some.map((row) => isVisible(row, viewer)))
      shown = shown.concat(some.filter((_, index) => isShown[index]))
    }
    return { ...this.#result(shown, viewer), cacheScope: 'private' }
  }

  /** A row beyond the page's size only shows that another page follows. */
  #result (rows: Rows, { era }: Viewer): JsonObject {
    const { field, pageSize } = this
    const last = rows.length > pageSize ? rows[pageSize - 1] : undefined
    return {
      [field]: rows.slice(0, pageSize).map(({ item }) => item().listings[era]),
      nextCursor: last && encodeCursor(field, last.key)
    }
  }

  /** Pages go by key, since instances may have added their entries in different orders. */
  #inOrder (rows: Array<Entry<Listed>>): Rows {
    return this.pageSize === Infinity ? rows : rows.sort((a, b) => a.key < b.key ? -1 : 1)
  }

  #cursorOf ({ params: { cursor } }: HandlerContext): string | undefined {
    if (cursor === undefined || cursor === null) return undefined
    if (this.pageSize === Infinity) throw unknownCursor()
    return decodeCursor(this.field, cursor)
  }
}

function indexAfter (sorted: Rows, key: string | undefined): number {
  if (key === undefined) return 0
  let [low, high] = [0, sorted.length]
  while (low < high) {
    const middle = (low + high) >>> 1
    if ((sorted[middle] as Entry<Listed>).key <= key) low = middle + 1
    else high = middle
  }
  return low
}
