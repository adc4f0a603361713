/** What one walk over parsed JSON finds. Each is rare, and calls for a closer and slower look. */
export class Shape {
  /** A key that could poison a prototype, depending on its value and on the app's options. */
  hasSuspectKey = false
  /** A number so large that parsing may have rounded it. */
  hasLargeNumber = false

  constructor (json: object) {
    this.#visit(json)
  }

  #visit (value: unknown): void {
    if (typeof value === 'number') {
      if (Math.abs(value) > Number.MAX_SAFE_INTEGER) this.hasLargeNumber = true
    } else if (Array.isArray(value)) {
      for (let index = 0; index < value.length; index++) this.#visit(value[index])
    } else if (typeof value === 'object') {
      for (const key in value) {
        if (key === '__proto__' || key === 'constructor') this.hasSuspectKey = true
        this.#visit(value[key as keyof object])
      }
    }
  }
}
