// A relayed request carries its caller's token and cookies, and whoever can read Redis sees every
// PUBLISH. So messages to one instance are encrypted with a key that only the two can work out.

import { createCipheriv, createDecipheriv, createECDH, hkdfSync } from 'node:crypto'

const CIPHER = 'aes-256-gcm'
const NONCE_BYTES = 12
const TAG_BYTES = 16
/** Instances come and go, and a key that was forgotten is only worked out again. */
const MAX_KEYS = 1000

/** An instance's key pair. The private half never leaves the process. */
export class KeyPair {
  readonly #pair = createECDH('prime256v1')
  /** The public half is the instance's id, so to know an instance is to know its key. */
  readonly id = this.#pair.generateKeys('base64url', 'compressed')
  readonly #keys = new Map<string, Buffer>()
  /** Each direction has a key of its own, so a count never repeats a nonce. */
  #count = 0n

  encrypt (to: string, text: string): string {
    const nonce = Buffer.alloc(NONCE_BYTES)
    nonce.writeBigUInt64BE(this.#count++)
    const cipher = createCipheriv(CIPHER, this.#key(to, `${this.id}>${to}`), nonce)
    const parts = [nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]
    return Buffer.concat(parts).toString('base64')
  }

  /** Throws unless `from` encrypted just this text for this instance. */
  decrypt (from: string, encrypted: string): string {
    const bytes = Buffer.from(encrypted, 'base64')
    const key = this.#key(from, `${from}>${this.id}`)
    const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES))
    decipher.setAuthTag(bytes.subarray(-TAG_BYTES))
    const text = decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES))
    decipher.final()
    return text.toString()
  }

  #key (peer: string, direction: string): Buffer {
    const known = this.#keys.get(direction)
    if (known !== undefined) return known
    const secret = this.#pair.computeSecret(peer, 'base64url')
    const key = Buffer.from(hkdfSync('sha256', secret, '', direction, 32))
    if (this.#keys.size >= MAX_KEYS) this.#keys.clear()
    this.#keys.set(direction, key)
    return key
  }
}
