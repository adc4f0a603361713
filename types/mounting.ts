import type { Access } from './catalog.js'
import type { Handler } from './handler.js'

type Json = Record<string, unknown>

/** A tool as its own server lists it, with no prefix. */
export interface ListedTool extends Json {
  name: string
  description?: string
  inputSchema: Json
  annotations?: Json & { readOnlyHint?: boolean, destructiveHint?: boolean }
}

/** `visible` and `scopes` guard all tools, prompts and resources of the mounted server. */
export interface MountOptions extends Pick<Access, 'visible' | 'scopes'> {
  /** A tool or prompt `x` becomes `prefix_x`. Default: names stay as they are. */
  prefix?: string
  /** The tools to offer, by their own names or by a test. No other can be called. Default: all. */
  tools?: readonly string[] | ((tool: ListedTool) => boolean)
  /** A question for the user before each tool runs. A function gets the name with its prefix. */
  confirm?: string | Handler<{ name: string, arguments: Json }, string>
}
