const QUOTE = 0x22
const BACKSLASH = 0x5c
const OPEN_ARRAY = 0x5b
const CLOSE_ARRAY = 0x5d
const OPEN_OBJECT = 0x7b
const CLOSE_OBJECT = 0x7d

/**
 * Whether JSON text nests deeper than `limit`, without parsing it. `JSON.parse` blocks the event
 * loop for over a second on 4 MiB of brackets.
 */
export function nestsDeeper (text: string, limit: number): boolean {
  let depth = 0
  for (let at = 0; at < text.length; at++) {
    const character = text.charCodeAt(at)
    if (character === QUOTE) {
      at = endOfString(text, at)
    } else if (character === CLOSE_ARRAY || character === CLOSE_OBJECT) {
      depth--
    } else if (character === OPEN_ARRAY || character === OPEN_OBJECT) {
      depth++
      if (depth > limit) return true
    }
  }
  return false
}

/** Finds the closing quote. A quote that follows an odd number of backslashes is escaped. */
export function endOfString (text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let backslashes = 0
    while (text.charCodeAt(at - 1 - backslashes) === BACKSLASH) backslashes++
    if (backslashes % 2 === 0) return at
  }
  return text.length
}
