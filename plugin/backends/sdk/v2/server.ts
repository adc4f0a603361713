import type * as imported from '@modelcontextprotocol/server'
import type { Guard } from '../guard.js'

export type Sdk = typeof imported

export interface V2Server {
  product: imported.McpServer | imported.Server
  server: imported.Server
  /** The build of the SDK that it came from. */
  sdk: Sdk
  guard: Guard
}
