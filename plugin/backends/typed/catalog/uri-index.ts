// This reads a URI once, and follows all templates at a time. Of the libraries, the SDK's,
// uri-template-lite and uri-template-matcher backtrack, so one URI can block the process.
// uri-template-router refuses templates that overlap, and uri-templates is no longer kept.

import type { Part, Run, UriTemplate, Variables } from './uri-template.js'

export interface Match<Value> { value: Value, variables: Variables }

type Template = Pick<UriTemplate, 'forms' | 'fixedLength' | 'read'>

interface Ending<Value> { template: Template, value: Value, order: number }

/** A place in a tree, where templates that begin alike share their path. */
class Node<Value> {
  /** By the character or the run that comes next. */
  readonly children = new Map<Part, Node<Value>>()
  readonly runs: Array<Node<Value>> = []
  readonly endings: Array<Ending<Value>> = []
  /** The last step in which a reading got here. One reading is enough, so work stays linear. */
  reachedAt = 0

  constructor (readonly run?: Run) {}
}

/** The positions at which a reading entered and left its runs, the latest first. */
interface Boundary { position: number, earlier: Boundary | undefined }
interface Reading<Value> { node: Node<Value>, boundaries: Boundary | undefined }

/** Finds the templates that a URI fits, in time that is linear in its length. */
export class UriIndex<Value> {
  readonly #root = new Node<Value>()
  #size = 0
  #step = 0

  add (template: Template, value: Value): void {
    const ending = { template, value, order: this.#size++ }
    for (const form of template.forms) {
      const parts = form.flatMap<Part>((part) => typeof part === 'string' ? part.split('') : part)
      parts.reduce(childOf, this.#root).endings.push(ending)
    }
  }

  /** The template with the most fixed characters comes first, and then the one added first. */
  match (uri: string): Array<Match<Value>> {
    let readings: Array<Reading<Value>> = [{ node: this.#root, boundaries: undefined }]
    for (let position = 0; position < uri.length && readings.length > 0; position++) {
      readings = this.#advance(readings, uri[position] as string, position)
    }
    const found: Array<Match<Value> & { ending: Ending<Value> }> = []
    for (const { node, boundaries } of readings) {
      for (const ending of node.endings) {
        const last = node.run ? { position: uri.length, earlier: boundaries } : boundaries
        const variables = ending.template.read(runsOf(uri, last))
        if (variables !== undefined) found.push({ value: ending.value, variables, ending })
      }
    }
    return found.sort(({ ending: a }, { ending: b }) =>
      b.template.fixedLength - a.template.fixedLength || a.order - b.order)
  }

  /** A reading that stays in its run goes first, so an earlier variable takes as much as it can. */
  #advance (
    readings: Array<Reading<Value>>, character: string, position: number
  ): Array<Reading<Value>> {
    const step = ++this.#step
    const next: Array<Reading<Value>> = []
    const reach = (node: Node<Value>, boundaries: Boundary | undefined): void => {
      if (node.reachedAt === step || node.run?.stopsAt.includes(character)) return
      node.reachedAt = step
      next.push({ node, boundaries })
    }
    for (const { node, boundaries } of readings) {
      if (node.run) reach(node, boundaries)
      const fixed = node.children.get(character)
      if (fixed) reach(fixed, node.run ? { position, earlier: boundaries } : boundaries)
      for (const run of node.runs) reach(run, { position, earlier: boundaries })
    }
    return next
  }
}

function childOf<Value> (parent: Node<Value>, part: Part): Node<Value> {
  let child = parent.children.get(part)
  if (child === undefined) {
    child = new Node<Value>(typeof part === 'string' ? undefined : part)
    parent.children.set(part, child)
    if (child.run) parent.runs.push(child)
  }
  return child
}

function runsOf (uri: string, last: Boundary | undefined): string[] {
  const runs: string[] = []
  for (let end = last; end !== undefined;) {
    const start = end.earlier as Boundary
    runs.push(uri.slice(start.position, end.position))
    end = start.earlier
  }
  return runs.reverse()
}
