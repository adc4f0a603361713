/**
 * Whether JSON text nests deeper than `limit`, without parsing it. `JSON.parse` takes over a second
 * for 4 MiB of brackets.
 */
export function nestsDeeper (text: string, limit: number): boolean {
  let depth = 0
  for (let at = 0; at < text.length; at++) {
    const character = text[at]
    if (character === '"') at = endOfString(text, at)
    else if (character === ']' || character === '}') depth--
    else if ((character === '[' || character === '{') && ++depth > limit) return true
  }
  return false
}

function endOfString (text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let backslashes = 0
    while (text[at - 1 - backslashes] === '\\') backslashes++
    if (backslashes % 2 === 0) return at
  }
  return text.length
}
