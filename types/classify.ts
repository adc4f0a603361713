export type Era = 'modern' | 'handshake'

export type RequestId = string | number

/** Node's header object, any plain object like it, or Fetch's `Headers`. */
export type HeaderSource =
  | Readonly<Record<string, string | readonly string[] | undefined>>
  | { get (name: string): string | null }

export interface ErrorResponse {
  jsonrpc: '2.0'
  /** Absent unless the request had a string or a safe integer here. */
  id?: RequestId
  error: { code: number, message: string, data?: unknown }
}

export interface Refusal {
  status: number
  /** A stable slug. docs/refusals.md lists them all. */
  reason: string
  body: ErrorResponse
}

export type Verdict =
  | { era: Era, version: string | null }
  | { era: null, rejection: Refusal }

export interface ClassifyOptions {
  /** Modern revisions to know beside `MODERN_REVISIONS`. */
  modernRevisions?: readonly string[]
}
