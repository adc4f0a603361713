/**
 * What one walk over parsed JSON finds. That costs a fraction of a scan of the text, since only
 * arrays and objects are visited.
 */
export class Shape {
  /** The number of arrays and objects. */
  containers = 0
  /** The walk stops one level past `maxDepth`. */
  depth = 0
  /** A key that could poison a prototype, depending on its value and on the app's options. */
  hasSuspectKey = false

  constructor (json: object, private readonly maxDepth: number) {
    this.#visit(json, 1)
  }

  #visit (container: object, depth: number): void {
    this.containers++
    if (depth > this.depth) this.depth = depth
    if (depth > this.maxDepth) return
    if (Array.isArray(container)) {
      for (let index = 0; index < container.length; index++) {
        const item: unknown = container[index]
        if (typeof item === 'object' && item !== null) this.#visit(item, depth + 1)
      }
      return
    }
    for (const key in container) {
      if (key === '__proto__' || key === 'constructor') this.hasSuspectKey = true
      const item: unknown = container[key as keyof object]
      if (typeof item === 'object' && item !== null) this.#visit(item, depth + 1)
    }
  }
}
