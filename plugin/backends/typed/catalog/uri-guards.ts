// A template reads many spellings of a URI as the same variables, and a handler that makes a path
// of them finds the same data by still more. So guards compare URIs in one plain spelling.
// https://www.rfc-editor.org/rfc/rfc3986#section-6.2.2

import { unescape } from 'node:querystring'
import type { Access } from '../../../../types/catalog.js'
import type { Resource } from '../resource.js'
import { type Entry, isGuarded } from './access.js'
import { UriIndex } from './uri-index.js'
import type { Part, Run, UriTemplate } from './uri-template.js'

type Guard = Entry<Resource>

/** Once it is decoded, a value can hold `?` and `#`. */
const SEGMENT: Run = { stopsAt: '/' }
const ANYTHING: Run = { stopsAt: '' }
/** Stands for a variable while a template is respelled. */
const VARIABLE = '\0'

/** Finds the resources and templates with `visible` or `scopes` that a URI may mean. */
export class UriGuards {
  readonly #fixed = new Map<string, Guard[]>()
  readonly #templates = new UriIndex<Guard>()
  /** The place of each template in the order in which they win a URI. */
  readonly #ranks: Map<Guard | undefined, number>
  readonly #isEmpty: boolean

  constructor (fixed: Iterable<Guard>, templates: Iterable<Guard>) {
    for (const entry of [...fixed].filter(isGuarded)) {
      const uri = plainSpelling(entry.key)
      this.#fixed.set(uri, [...this.#fixed.get(uri) ?? [], entry])
    }
    const ranked = [...templates]
      .sort((a, b) => templateOf(b).fixedLength - templateOf(a).fixedLength)
    this.#ranks = new Map(ranked.map((entry, rank) => [entry, rank]))
    for (const entry of ranked.filter(isGuarded)) {
      const { forms: [parts = []], fixedLength } = templateOf(entry)
      this.#templates.add({ forms: [plainParts(parts)], fixedLength, read: () => ({}) }, entry)
    }
    this.#isEmpty = this.#fixed.size === 0 && !ranked.some(isGuarded)
  }

  /** Those that would win over `template`, if the URI were spelled as they spell it. */
  over (uri: string, template: Guard | undefined): Guard[] {
    if (this.#isEmpty) return []
    const rankOf = (entry: Guard | undefined): number => this.#ranks.get(entry) ?? Infinity
    // A query or a fragment asks for a view of the same data.
    const spellings = new Set([uri, ...uri.split('#', 1), ...uri.split(/[?#]/, 1)])
    return [...spellings].map(plainSpelling).flatMap((spelling) => [
      ...this.#fixed.get(spelling) ?? [],
      ...this.#templates.match(spelling).slice(0, 1).map(({ value }) => value)
        .filter((guard) => rankOf(guard) < rankOf(template))
    ])
  }
}

/** The entry, for those callers alone who pass all of `guards` too. */
export function withGuards (entry: Guard, guards: Guard[]): Guard {
  if (guards.length === 0) return entry
  const all = [entry, ...guards]
  const tests = [...new Set(all.flatMap(({ visible }) => visible ?? []))]
  const passesAll: Access['visible'] = async (viewer) =>
    (await Promise.all(tests.map(async (test) => test(viewer)))).every((it) => it === true)
  const scopes = [...new Set(all.flatMap((it) => it.scopes))]
  return { ...entry, scopes, visible: tests.length > 1 ? passesAll : tests[0] }
}

function templateOf (entry: Guard): UriTemplate {
  return entry.item().template as UriTemplate
}

/** Decoded, with its scheme and host in lower case, and with no empty segment, `.` or `..`. */
function plainSpelling (uri: string): string {
  const decoded = unescape(uri).normalize()
    .replace(/^[^:/]*:(\/\/[^/\\?#]*)?/, (start) => start.toLowerCase())
  const segments: string[] = []
  for (const segment of decoded.split(/[/\\]/)) {
    if (segment === '..') segments.splice(Math.max(1, segments.length - 1))
    else if (segment !== '' && segment !== '.') segments.push(segment)
  }
  return segments.join('/')
}

function plainParts (parts: Part[]): Part[] {
  const runs = parts.filter((part) => typeof part !== 'string')
  const text = parts.map((part) => typeof part === 'string' ? part : VARIABLE).join('')
  return plainSpelling(text).split(VARIABLE).flatMap((literal, index) => {
    const run = runs[index]
    if (run === undefined) return [literal]
    return [literal, run.stopsAt.includes('/') ? SEGMENT : ANYTHING]
  })
}
