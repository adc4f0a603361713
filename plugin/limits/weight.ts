// Estimates of the memory that values take, made without serializing them.

/** Roughly what a small value takes, with its place in an object or a list. */
const VALUE_OVERHEAD = 48

type Container = Record<string | number, unknown>
/** Gives the bytes to count for the string at `container[key]`. */
export type WeighItem = (text: string, container: Container, key: string | number) => number

/** V8 takes two bytes for each character of a string that has any beyond Latin-1. */
export function weighText (text: string): number {
  return /[\u0100-\uffff]/.test(text) ? 2 * text.length : text.length
}

/** The bytes of a value. It stops counting once past `atMost`, so a circular value ends too. */
export function weigh (
  value: unknown, atMost = Infinity, weighItem: WeighItem = weighText
): number {
  let bytes = 0
  const containers: object[] = [[value]]
  while (containers.length > 0) {
    const container = containers.pop() as Container
    for (const key of Array.isArray(container) ? container.keys() : Object.keys(container)) {
      const item = container[key]
      bytes += VALUE_OVERHEAD + (typeof key === 'string' ? key.length : 0)
      if (typeof item === 'string') bytes += weighItem(item, container, key)
      else if (ArrayBuffer.isView(item)) bytes += item.byteLength
      else if (typeof item === 'object' && item !== null) containers.push(item)
      if (bytes > atMost) return bytes
    }
  }
  return bytes
}
