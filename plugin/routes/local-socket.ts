import type { AddressInfo, Socket } from 'node:net'
import { Writable } from 'node:stream'

/**
 * The socket of a route's request. It has the caller's addresses, and drops what is written to it.
 * Settings do nothing, since the connection is not the route's.
 */
export class LocalSocket extends Writable {
  readonly remoteAddress: string | undefined
  readonly remotePort: number | undefined
  readonly remoteFamily: string | undefined
  readonly localAddress: string | undefined
  readonly localPort: number | undefined
  readonly encrypted: boolean | undefined
  /** Runs at once, whether the socket, the request or the response is destroyed. */
  onDestroy!: (error: Error | undefined) => void

  constructor (caller: Socket & { encrypted?: boolean }) {
    super()
    this.remoteAddress = caller.remoteAddress
    this.remotePort = caller.remotePort
    this.remoteFamily = caller.remoteFamily
    this.localAddress = caller.localAddress
    this.localPort = caller.localPort
    this.encrypted = caller.encrypted
  }

  /** Body parsers skip a request whose socket is not readable. */
  get readable (): boolean {
    return !this.destroyed
  }

  address (): Partial<AddressInfo> {
    return { address: this.localAddress, family: this.remoteFamily, port: this.localPort }
  }

  setTimeout (): this { return this }
  setNoDelay (): this { return this }
  setKeepAlive (): this { return this }

  override _write (_chunk: unknown, _encoding: unknown, done: () => void): void {
    setImmediate(done)
  }

  override _destroy (error: Error | null, done: () => void): void {
    this.onDestroy(error ?? undefined)
    done()
  }
}
