import type { Viewer } from '../../../../types/catalog.js'
import { invalidParams } from '../../../protocol/params.js'
import type { HandlerContext } from '../context.js'
import { notFound, type Resource } from '../resource.js'
import { type Entry, holdsScopes, isVisible } from './access.js'
import { Listing } from './listing.js'
import { UriGuards, withGuards } from './uri-guards.js'
import { UriIndex } from './uri-index.js'
import type { UriTemplate, Variables } from './uri-template.js'

/** What Node allows for all headers together, and a modern client repeats the URI in one. */
export const MAX_URI_LENGTH = 16_384

/** With no `variables`, the entry only guards the URI, and cannot serve it. */
export interface FoundResource { entry: Entry<Resource>, variables?: Variables }

/** A server's resources and templates. */
export class Resources {
  readonly fixed: Listing<Resource>
  readonly templates: Listing<Resource>
  readonly #listable = new Set<Entry<Resource>>()
  /** Made for the first read after the templates have changed. */
  #index: UriIndex<Entry<Resource>> | undefined
  #guards: UriGuards | undefined

  constructor (pageSize: number | undefined) {
    this.fixed = new Listing('resources', pageSize)
    this.templates = new Listing('resourceTemplates', pageSize)
  }

  get wasUsed (): boolean {
    return this.fixed.wasUsed || this.templates.wasUsed
  }

  /** Takes a URI or a template as it was defined. */
  get (key: unknown): Entry<Resource> | undefined {
    return this.fixed.get(key) ?? this.templates.get(key)
  }

  add (entry: Entry<Resource>): void {
    this.#guards = undefined
    const { template, canList } = entry.item()
    if (template === undefined) return this.fixed.add(entry)
    this.templates.add(entry)
    if (canList) this.#listable.add(entry)
    this.#index = undefined
  }

  delete (key: string): void {
    this.#guards = undefined
    const entry = this.templates.get(key)
    if (entry === undefined) return this.fixed.delete(key)
    this.templates.delete(key)
    this.#listable.delete(entry)
    this.#index = undefined
  }

  /**
   * The one entry that is most specific for a URI, if there is any. No other stands in for it when
   * it is hidden, and it takes on the guards of those that the URI is another spelling of.
   */
  match (uri: unknown): FoundResource[] {
    if (typeof uri !== 'string') return []
    const fixed = this.fixed.get(uri)
    if (fixed !== undefined) return [{ entry: fixed, variables: {} }]
    if (uri.length > MAX_URI_LENGTH) return []
    const [best] = (this.#index ??= this.#newIndex()).match(uri)
    const guards = this.#guardsOver(uri, best?.value)
    const entry = best?.value ?? guards[0]
    return entry ? [{ entry: withGuards(entry, guards), variables: best?.variables }] : []
  }

  /** Whether a read would reach a handler. `hasFallback` says if `method()` has defined one. */
  mayRead (uri: string, viewer: Viewer, hasFallback: boolean): boolean | Promise<boolean> {
    const [found] = this.match(uri)
    if (found === undefined) return hasFallback && uri.length <= MAX_URI_LENGTH
    return (hasFallback || found.variables !== undefined) && mayUse(found.entry, viewer)
  }

  /** Returns the result of `resources/list`, or its promise. */
  page (context: HandlerContext): unknown {
    if (this.#listable.size === 0) return this.fixed.page(context)
    return this.fixed.pageWith(context, async () => {
      const lists = Array.from(this.#listable, async (entry) => {
        // What `list` finds is data, and it is guarded as a read is.
        const rows = await mayUse(entry, context) ? await entry.item().list(context) : []
        const isShown = await Promise.all(rows.map(({ key }) =>
          mayUse(withGuards(entry, this.#guardsOver(key, entry)), context)))
        return rows.filter((_, index) => isShown[index])
      })
      return (await Promise.all(lists)).flat()
    })
  }

  #guardsOver (uri: string, template: Entry<Resource> | undefined): Array<Entry<Resource>> {
    this.#guards ??= new UriGuards(this.fixed.values(), this.templates.values())
    return this.#guards.over(uri, template)
  }

  #newIndex (): UriIndex<Entry<Resource>> {
    const index = new UriIndex<Entry<Resource>>()
    for (const entry of this.templates.values()) {
      index.add(entry.item().template as UriTemplate, entry)
    }
    return index
  }
}

function mayUse (entry: Entry<unknown>, viewer: Viewer): boolean | Promise<boolean> {
  return holdsScopes(entry, viewer.request) && isVisible(entry, viewer)
}

/** Says why nothing serves a URI. It looks at the URI alone, so it gives no hidden entry away. */
export function unknownResource (uri: string): Error {
  if (uri.length > MAX_URI_LENGTH) {
    return invalidParams(`params/uri must NOT have more than ${MAX_URI_LENGTH} characters`)
  }
  try {
    decodeURIComponent(uri)
  } catch {
    return invalidParams('params/uri has a percent-encoding that is not UTF-8')
  }
  return notFound(uri)
}
