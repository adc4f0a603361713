const HARMLESS = 0
/** It has a key that could poison a prototype, depending on its value and on the app's options. */
export const SUSPECT_KEY = 1
export const TOO_DEEP = 2

/**
 * Walks parsed JSON once, and returns the worst that it finds. That costs a fraction of a scan of
 * the text, since only arrays and objects are visited.
 */
export function inspect (value: object, levelsLeft: number): number {
  if (levelsLeft === 0) return TOO_DEEP
  let worst = HARMLESS
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const item: unknown = value[index]
      if (typeof item !== 'object' || item === null) continue
      worst = Math.max(worst, inspect(item, levelsLeft - 1))
    }
    return worst
  }
  for (const key in value) {
    if (key === '__proto__' || key === 'constructor') worst = Math.max(worst, SUSPECT_KEY)
    const item: unknown = value[key as keyof object]
    if (typeof item !== 'object' || item === null) continue
    worst = Math.max(worst, inspect(item, levelsLeft - 1))
  }
  return worst
}
