// Schema libraries collect every problem that they find, at hundreds of bytes each. Four megabytes
// of wrong rows have millions, which is more than a heap holds. So large arguments are first tried
// in pieces, with the tool's own schema, and refused as soon as the problems are too many.

import type { McpServer, RegisteredTool, Server } from '@modelcontextprotocol/server'
import { clip, objectOrEmpty } from '../../../protocol/json.js'
import { HEAP } from '../../../limits/heap.js'

/** Values in a piece. Arguments that fit in one go straight to the SDK. */
const PIECE = 2000
/** Values of each other large field that go along with a piece. */
const SAMPLE = 50
/** More large children than this are the rows of a collection, which do without each other. */
const MAX_SAMPLES = 16
/**
 * A piece can have problems that the whole does not have, such as too few rows. So only this many
 * count as proof. Fewer are safe to collect from the whole.
 */
const MAX_ISSUES = 20_000
const BYTES_PER_ISSUE = 600
/**
 * A refinement can object to every row of a valid piece, if the rows refer to those of another.
 * Only the whole can tell, so it is tried while its issues would fit in a fifth of the heap.
 */
const MAX_REFINEMENT_ISSUES = Math.min(HEAP / 5 / BYTES_PER_ISSUE, 1_000_000)
const ISSUES_SHOWN = 5

type Entry = [key: string | number, child: unknown]

interface Issue {
  /** In Zod, `custom` for the issue of a refinement. */
  code?: string
  message: string
  path?: ReadonlyArray<PropertyKey | { key: PropertyKey }>
  /** In Zod, the issues of each option of a union. */
  errors?: Issue[][]
}

/** A short text, if a tool's arguments are both large and wrong. */
export function findLargeArgumentProblem (
  product: McpServer | Server, { method, params }: { method: string, params?: unknown }
): Promise<string | undefined> | undefined {
  const { name, arguments: args } = objectOrEmpty(params)
  if (method !== 'tools/call' || sizeOf(args, PIECE) <= PIECE) return undefined
  // The SDK has no public way to a registered tool. Without this one, it checks by itself.
  const tools = objectOrEmpty(Reflect.get(product, '_registeredTools'))
  const tool = tools[String(name)] as RegisteredTool | undefined
  if (!tool?.enabled || tool.inputSchema === undefined) return undefined
  const { '~standard': schema } = tool.inputSchema
  return tryInPieces(args, async (value) => (await schema.validate(value)).issues ?? [])
    .then((problem) => problem && `Invalid arguments for tool ${name}: ${problem}`)
}

async function tryInPieces (
  args: unknown, issuesOf: (value: unknown) => Promise<readonly Issue[]>
): Promise<string | undefined> {
  let weight = 0
  for (const piece of piecesOf(args, PIECE)) {
    // A refinement may throw on a piece, for want of a row that is in another.
    const issues = await issuesOf(piece).catch(() => [])
    weight += weightOf(issues)
    if (weight > 1) return describe(issues, true)
  }
  if (weight === 0) return undefined
  const issues = await issuesOf(args)
  return issues.length === 0 ? undefined : describe(issues, false)
}

/** Copies of `value`, each with about `limit` of its values, that hold all of it between them. */
function * piecesOf (value: unknown, limit: number): Generator<unknown> {
  const rebuild = (entries: Entry[]): unknown =>
    Array.isArray(value) ? entries.map(([, child]) => child) : Object.fromEntries(entries)

  let small: Entry[] = []
  const large: Entry[] = []
  let size = 0
  const keys = Array.isArray(value) ? value.keys() : Object.keys(value as object)
  for (const key of keys) {
    const child: unknown = Reflect.get(value as object, key)
    const childSize = sizeOf(child, limit)
    if (childSize > limit) {
      large.push([key, child])
      continue
    }
    small.push([key, child])
    size += childSize
    if (size < limit) continue
    yield rebuild(small)
    // One of an object's plain fields may select the option of a union, so those stay.
    small = Array.isArray(value) ? [] : small.filter(isScalar).slice(0, SAMPLE)
    size = 0
  }
  if (large.length === 0 && small.length > 0) yield rebuild(small)

  // A piece keeps the shape of the whole, or the schema would stop before it saw the rows. A small
  // field may select the option of a union, and a refinement runs only if no field is missing.
  const samples = large.length > 1 && large.length <= MAX_SAMPLES ? large.map(sampleOf) : []
  const others = [...small, ...samples].sort(byKey)
  for (const [key, child] of large) {
    const before = others.filter(([other]) => other < key)
    const after = others.filter(([other]) => other > key)
    for (const piece of piecesOf(child, limit)) yield rebuild([...before, [key, piece], ...after])
  }
}

function isScalar ([, child]: Entry): boolean {
  return typeof child !== 'object'
}

function sampleOf ([key, child]: Entry): Entry {
  const [first] = piecesOf(child, SAMPLE)
  return [key, first]
}

/** In a tuple, an item's place says which schema it has. */
function byKey ([a]: Entry, [b]: Entry): number {
  return a < b ? -1 : 1
}

/** Counts the values in a JSON value, and stops soon after `limit`. */
function sizeOf (value: unknown, limit: number): number {
  if (typeof value !== 'object' || value === null) return 1
  let size = 1
  for (const child of Array.isArray(value) ? value : Object.values(value)) {
    if (size > limit) break
    size += sizeOf(child, limit - size)
  }
  return size
}

/** The share of what is tolerated that these issues use up. */
function weightOf (issues: readonly Issue[]): number {
  let weight = 0
  for (const { code, errors = [] } of issues) {
    weight += 1 / (code === 'custom' ? MAX_REFINEMENT_ISSUES : MAX_ISSUES) + weightOf(errors.flat())
  }
  return weight
}

/** An index in a piece is not the index in the arguments, so it is shown as `*`. */
function describe (issues: readonly Issue[], isPiece: boolean): string {
  const lines = issues.slice(0, 100).map(({ message, path = [] }) => {
    const keys = path.map((step) => typeof step === 'object' ? step.key : step)
    const field = keys.map((key) => isPiece && typeof key === 'number' ? '*' : String(key))
    return clip(`${field.join('.')}: ${message}`, 200)
  })
  const shown = [...new Set(lines)].slice(0, ISSUES_SHOWN)
  return shown.join(', ') + (isPiece || issues.length > shown.length ? ', and more' : '')
}
