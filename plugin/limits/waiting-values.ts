// A result that waits for room is not serialized yet, but its value takes memory too.

import { byteLimits, SMALL_MESSAGE } from './limits.js'
import { weigh, type WeighItem, weighText } from './weight.js'

let total = 0
/** The long strings that wait. Many calls may return the same one, which counts once. */
const texts = new Map<string, { text: string, uses: number }>()

export function isSmall (value: unknown): boolean {
  return weighSafely(value, SMALL_MESSAGE, (text) => text.length) <= SMALL_MESSAGE
}

/**
 * Counts a value as waiting, until the returned function is called. Gives nothing if too much waits
 * already. The first in line may be of any size.
 */
export function keepWaiting (value: unknown, isFirst: boolean): (() => void) | undefined {
  const limit = byteLimits.unsentBytes / 2
  const used: string[] = []
  const bytes = weighSafely(value, limit, (text, container, key) => {
    if (text.length <= SMALL_MESSAGE) return weighText(text)
    const shared = texts.get(text) ?? { text, uses: 0 }
    // An equal string may be a copy. With the known one in its place, the copy can be collected.
    if (!Reflect.set(container, key, shared.text)) return weighText(text)
    if (shared.uses++ === 0) total += weighText(text)
    texts.set(shared.text, shared)
    used.push(shared.text)
    return 0
  })
  total += bytes
  const forget = (): void => {
    total -= bytes
    for (const text of used) forgetText(text)
  }
  if (total <= limit || isFirst) return forget
  forget()
  return undefined
}

function forgetText (text: string): void {
  const shared = texts.get(text) as { uses: number }
  if (--shared.uses > 0) return
  texts.delete(text)
  total -= weighText(text)
}

/** A getter that throws is left for the serializer to report. */
function weighSafely (value: unknown, atMost: number, weighItem: WeighItem): number {
  try {
    return weigh(value, atMost, weighItem)
  } catch {
    return 0
  }
}
