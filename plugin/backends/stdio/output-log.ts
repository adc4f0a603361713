import type { Readable } from 'node:stream'
import type { FastifyBaseLogger } from 'fastify'
import { clip } from '../../protocol/json.js'
import { readLines } from './lines.js'

const MAX_LINE = 2000
const MAX_LINES_A_SECOND = 100

/** Logs what a program prints beside its messages, without letting it flood the log. */
export class OutputLog {
  #endOfStderr = ''
  #secondBegan = -Infinity
  #lines = 0

  constructor (private readonly log: FastifyBaseLogger, stderr: Readable) {
    readLines(stderr, MAX_LINE, (line, isCut) => {
      this.#endOfStderr = `${this.#endOfStderr}${line}\n`.slice(-MAX_LINE)
      if (this.#hasRoom()) log.info({ stderr: line, isCut }, 'A hosted program wrote to stderr')
    })
  }

  get endOfStderr (): string {
    return this.#endOfStderr
  }

  skipped (line: string): void {
    if (!this.#hasRoom()) return
    this.log.warn({ stdout: clip(line, MAX_LINE) },
      'Skipped a line of a hosted program that is no JSON-RPC message')
  }

  #hasRoom (): boolean {
    const now = performance.now()
    if (now - this.#secondBegan > 1000) {
      this.#secondBegan = now
      this.#lines = 0
    }
    if (this.#lines++ === MAX_LINES_A_SECOND) {
      this.log.warn(`A hosted program prints over ${MAX_LINES_A_SECOND} lines a second. ` +
        'The rest of this second is left out.')
    }
    return this.#lines <= MAX_LINES_A_SECOND
  }
}
