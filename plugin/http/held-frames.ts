import { SMALL_MESSAGE } from '../limits/limits.js'
import { holdRoom } from '../limits/unsent.js'
import type { MessageFrame, OpenFrame } from './sink.js'

/** The frames of a response that wait for the choice between JSON and a stream. */
export class HeldFrames {
  #frames: Array<OpenFrame | MessageFrame> = []
  #size = 0
  #giveRoomBack: (() => void) | undefined

  get isEmpty (): boolean {
    return this.#frames.length === 0
  }

  get isLarge (): boolean {
    return this.#size > SMALL_MESSAGE
  }

  add (frame: OpenFrame | MessageFrame): void {
    this.#frames.push(frame)
    if (frame.type === 'message') this.#size += frame.json.length
    if (!this.isLarge) return
    this.#giveRoomBack?.()
    this.#giveRoomBack = holdRoom(this.#size)
  }

  take (): Array<OpenFrame | MessageFrame> {
    const frames = this.#frames
    this.#frames = []
    this.#size = 0
    this.#giveRoomBack?.()
    this.#giveRoomBack = undefined
    return frames
  }
}
