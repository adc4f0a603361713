// A cursor names its list and the last entry of its page, and holds no state. So any instance can
// continue from it, even after that entry is gone. A forged one only picks another start.
// https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/pagination

import { invalidParams } from '../../../protocol/params.js'

export function encodeCursor (list: string, lastKey: string): string {
  return Buffer.from(JSON.stringify([list, lastKey])).toString('base64url')
}

export function decodeCursor (list: string, cursor: unknown): string {
  const lastKey = typeof cursor === 'string' ? keyIn(cursor) : undefined
  // Node's decoder skips what it cannot read, so only encoding again shows a damaged cursor.
  if (typeof lastKey === 'string' && encodeCursor(list, lastKey) === cursor) return lastKey
  throw unknownCursor()
}

export function unknownCursor (): Error {
  return invalidParams('params/cursor is not a known cursor')
}

function keyIn (cursor: string): unknown {
  const json = Buffer.from(cursor, 'base64url').toString()
  try {
    // The key is parsed alone and only as a string, so that a cursor cannot build a large value.
    return JSON.parse(`"${json.slice(json.indexOf(',') + 2, -1)}`)
  } catch {
    return undefined
  }
}
