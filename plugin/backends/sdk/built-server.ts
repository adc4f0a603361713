import type { Connection, OpenContext } from '../../call/backend.js'
import type { Guard } from './guard.js'
import type { Product } from './transport.js'

/** A server that the factory has made, and that is safe to run calls on. */
export interface BuiltServer {
  /** What the factory returned. */
  product: Product
  /** The low-level server that is the product, or is inside it. */
  server: object
  guard: Guard
  /** For a server that can do without handlers of its own for a session's subscriptions. */
  acceptSubscriptions? (): void
  /** These two are for a server that speaks the modern era itself: for one call, and for many. */
  openForCall? (): Connection
  openForMany? (context: OpenContext, onToolsChanged: () => void): Promise<Connection>
}
