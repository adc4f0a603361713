/**
 * What one walk over parsed JSON finds. That costs a fraction of a scan of the text.
 */
export class Shape {
  /** The number of arrays and objects. */
  containers = 0
  /** The walk stops one level past `maxDepth`. */
  depth = 0
  /** A key that could poison a prototype, depending on its value and on the app's options. */
  hasSuspectKey = false
  /** A number so large that parsing may have rounded it. */
  hasLargeNumber = false

  constructor (json: object, private readonly maxDepth: number) {
    this.#visit(json, 1)
  }

  #visit (container: object, depth: number): void {
    this.containers++
    if (depth > this.depth) this.depth = depth
    if (depth > this.maxDepth) return
    if (Array.isArray(container)) {
      for (let index = 0; index < container.length; index++) this.#member(container[index], depth)
      return
    }
    for (const key in container) {
      if (key === '__proto__' || key === 'constructor') this.hasSuspectKey = true
      this.#member(container[key as keyof object], depth)
    }
  }

  #member (value: unknown, depth: number): void {
    if (typeof value === 'object' && value !== null) this.#visit(value, depth + 1)
    else if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
      this.hasLargeNumber = true
    }
  }
}
