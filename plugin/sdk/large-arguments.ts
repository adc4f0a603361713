// Schema libraries collect every problem that they find, at hundreds of bytes each. Four megabytes
// of wrong rows have millions, which is more than a heap holds. So large arguments are first tried
// in pieces, with the tool's own schema, and refused as soon as the problems are too many.

import type { McpServer, RegisteredTool, Server } from '@modelcontextprotocol/server'
import { clip, objectOrEmpty } from '../protocol/json.js'

/** Values in a piece. Arguments that fit in one go straight to the SDK. */
const PIECE = 2000
/**
 * A piece can have problems that the whole does not have, such as a reference to a row in another
 * piece. So only this many count as proof. Fewer are safe to collect from the whole.
 */
const MAX_ISSUES = 20_000
const ISSUES_SHOWN = 5

interface Issue {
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
  let count = 0
  for (const piece of piecesOf(args)) {
    // A refinement may throw on a piece, for want of a field that is in another.
    const issues = await issuesOf(piece).catch(() => [])
    count += countIssues(issues)
    if (count > MAX_ISSUES) return describe(issues, true)
  }
  if (count === 0) return undefined
  const issues = await issuesOf(args)
  return issues.length === 0 ? undefined : describe(issues, false)
}

/** Copies of `value`, each with at most about `PIECE` values, that hold all of it between them. */
function * piecesOf (value: unknown): Generator<unknown> {
  const small: Array<[string, unknown]> = []
  const large: Array<[string, unknown]> = []
  const rebuild = (entries: Array<[string, unknown]>): unknown =>
    Array.isArray(value) ? entries.map(([, child]) => child) : Object.fromEntries(entries)

  let size = 0
  const keys = Array.isArray(value) ? value.keys() : Object.keys(value as object)
  for (const key of keys) {
    const child: unknown = Reflect.get(value as object, key)
    const childSize = sizeOf(child, PIECE)
    if (childSize > PIECE) {
      large.push([String(key), child])
      continue
    }
    small.push([String(key), child])
    size += childSize
    if (size < PIECE) continue
    yield rebuild(small.splice(0))
    size = 0
  }
  if (large.length === 0 && small.length > 0) yield rebuild(small)
  // The small fields go along, because one of them may say which option of a union applies.
  for (const [key, child] of large) {
    for (const piece of piecesOf(child)) yield rebuild([...small, [key, piece]])
  }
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

function countIssues (issues: readonly Issue[]): number {
  return issues.reduce((sum, { errors = [] }) => sum + 1 + countIssues(errors.flat()), 0)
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
