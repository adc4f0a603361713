// This reads a URI once, and follows all templates at a time. Of the libraries, the SDK's,
// uri-template-lite and uri-template-matcher backtrack, so one URI can block the process.
// uri-template-router refuses templates that overlap, and uri-templates is no longer kept.

import type { Part, Run } from './uri-template.js'

/** A place in a tree, where templates that begin alike share their path. */
class Node {
  /** By the character or the run that comes next. */
  readonly children = new Map<Part, Node>()
  readonly runs: Node[] = []
  /** The ranks of the templates that end here. */
  readonly endings: number[] = []
  /** The last step in which a reading got here. One reading is enough, so work stays linear. */
  reachedAt = 0

  constructor (readonly run?: Run) {}
}

/** The positions at which a reading entered and left its runs, the latest first. */
interface Boundary { position: number, earlier: Boundary | undefined }
interface Reading { node: Node, boundaries: Boundary | undefined }

/** Finds the templates that a URI fits, in time that is linear in its length. */
export class UriIndex {
  readonly #root = new Node()
  #step = 0

  add (form: Part[], rank: number): void {
    const parts = form.flatMap<Part>((part) => typeof part === 'string' ? part.split('') : part)
    parts.reduce(childOf, this.#root).endings.push(rank)
  }

  /** Gives each template with the text of its runs, the lowest rank first. */
  match (uri: string): Array<{ rank: number, runs: string[] }> {
    let readings: Reading[] = [{ node: this.#root, boundaries: undefined }]
    for (let position = 0; position < uri.length && readings.length > 0; position++) {
      readings = this.#advance(readings, uri[position] as string, position)
    }
    return readings.flatMap(({ node, boundaries }) => {
      const last = node.run ? { position: uri.length, earlier: boundaries } : boundaries
      return node.endings.map((rank) => ({ rank, runs: runsOf(uri, last) }))
    }).sort((a, b) => a.rank - b.rank)
  }

  /** A reading that stays in its run goes first, so an earlier variable takes as much as it can. */
  #advance (readings: Reading[], character: string, position: number): Reading[] {
    const step = ++this.#step
    const next: Reading[] = []
    const reach = (node: Node, boundaries: Boundary | undefined): void => {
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

function childOf (parent: Node, part: Part): Node {
  let child = parent.children.get(part)
  if (child === undefined) {
    child = new Node(typeof part === 'string' ? undefined : part)
    parent.children.set(part, child)
    if (child.run) parent.runs.push(child)
  }
  return child
}

function runsOf (uri: string, end: Boundary | undefined): string[] {
  if (end === undefined) return []
  const start = end.earlier as Boundary
  return [...runsOf(uri, start.earlier), uri.slice(start.position, end.position)]
}
