import { invalidParams } from '../../../protocol/params.js'
import type { HandlerContext } from '../context.js'
import { notFound, type Resource } from '../resource.js'
import { type Entry, holdsScopes, isVisible } from './access.js'
import { Listing } from './listing.js'
import { UriIndex } from './uri-index.js'
import type { UriTemplate, Variables } from './uri-template.js'

/** What Node allows for all headers together, and a modern client repeats the URI in one. */
const MAX_URI_LENGTH = 16_384

export interface FoundResource { entry: Entry<Resource>, variables: Variables }

/** A server's resources and templates. */
export class Resources {
  readonly fixed: Listing<Resource>
  readonly templates: Listing<Resource>
  readonly #listable = new Set<Entry<Resource>>()
  /** Made for the first read after the templates have changed. */
  #index: UriIndex<Entry<Resource>> | undefined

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
    const { template, canList } = entry.item()
    if (template === undefined) return this.fixed.add(entry)
    this.templates.add(entry)
    if (canList) this.#listable.add(entry)
    this.#index = undefined
  }

  delete (key: string): void {
    const entry = this.templates.get(key)
    if (entry === undefined) return this.fixed.delete(key)
    this.templates.delete(key)
    this.#listable.delete(entry)
    this.#index = undefined
  }

  /** All that could serve a URI, the most specific first. */
  match (uri: unknown): FoundResource[] {
    if (typeof uri !== 'string') return []
    const matches = uri.length > MAX_URI_LENGTH ? [] : (this.#index ??= this.#newIndex()).match(uri)
    const found = matches.map(({ value, variables }) => ({ entry: value, variables }))
    const entry = this.fixed.get(uri)
    return entry === undefined ? found : [{ entry, variables: {} }, ...found]
  }

  /** Returns the result of `resources/list`, or its promise. */
  page (context: HandlerContext): unknown {
    if (this.#listable.size === 0) return this.fixed.page(context)
    return this.fixed.pageWith(context, async () => {
      const lists = Array.from(this.#listable, async (entry) => {
        // What `list` finds is data, and the template's scopes guard it as they guard a read.
        const mayList = holdsScopes(entry, context.request) && await isVisible(entry, context)
        return mayList ? entry.item().list(context) : []
      })
      return (await Promise.all(lists)).flat()
    })
  }

  #newIndex (): UriIndex<Entry<Resource>> {
    const index = new UriIndex<Entry<Resource>>()
    for (const entry of this.templates.values()) {
      index.add(entry.item().template as UriTemplate, entry)
    }
    return index
  }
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
