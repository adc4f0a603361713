import type { AddressInfo, Socket } from 'node:net'
import { Writable } from 'node:stream'

export type Addresses = Partial<ReturnType<typeof addressesOf>>

/** A copy, since a socket forgets these as it closes. */
export function addressesOf (socket: Socket & { encrypted?: boolean }) {
  const { remoteAddress, remotePort, remoteFamily, localAddress, localPort, encrypted } = socket
  return { remoteAddress, remotePort, remoteFamily, localAddress, localPort, encrypted }
}

/**
 * The socket of a route's request. It has the caller's addresses, and drops what is written to it.
 * Settings do nothing, since the connection is not the route's.
 */
export class LocalSocket extends Writable {
  /** Runs at once, whether the socket, the request or the response is destroyed. */
  onDestroy!: (error: Error | undefined) => void

  constructor (addresses: Addresses) {
    super()
    Object.assign(this, addresses)
  }

  /** Body parsers skip a request whose socket is not readable. */
  get readable (): boolean {
    return !this.destroyed
  }

  address (this: Addresses): Partial<AddressInfo> {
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
