import type { FastifyBaseLogger } from 'fastify'
import { MAX_MESSAGE_BYTES, parseMessages } from '../../hosted/parse.js'
import { Crashed, UpstreamFault, type Wire, type WireUser } from '../../hosted/wire.js'
import { MAX_UNREAD, STOPPED_MS } from '../../limits/limits.js'
import type { JsonObject } from '../../protocol/json.js'
import { readLines } from './lines.js'
import { OutputLog } from './output-log.js'
import type { ProcessGroup } from './process-group.js'

/** An exit and the ends of the pipes come in any order. This long, the first waits for the rest. */
const SETTLE_MS = 250
const TOO_LARGE = `sent a message of over ${MAX_MESSAGE_BYTES / 2 ** 20} MiB`

/** What the pool of processes wants to know. */
export interface PipeEvents {
  onMessage (): void
  onFault (fault: UpstreamFault): void
  onGone (): void
}

/** The wire to one running program: a message on each line of its stdin and stdout. */
export class Pipes implements Wire {
  lastUsed = performance.now()
  readonly #log: FastifyBaseLogger
  readonly #output: OutputLog
  /** Since when the oldest bytes for stdin have been waiting. */
  #waitingSince = 0
  #closing: Promise<void> | undefined

  constructor (
    private readonly group: ProcessGroup,
    readonly user: WireUser,
    private readonly events: PipeEvents
  ) {
    const { child } = group
    this.#log = user.log.child({ program: child.spawnfile, programPid: child.pid })
    this.#output = new OutputLog(this.#log, child.stderr)
    readLines(child.stdout, MAX_MESSAGE_BYTES, (line, isCut) => {
      if (this.isClosing) return
      if (isCut) this.#refuseLine(line)
      else this.#takeLine(line)
    })

    const failSoon = (cause: string) => (): void => {
      setTimeout(() => this.#fail(cause), SETTLE_MS).unref()
    }
    child.stdin.on('error', failSoon('has closed its stdin'))
    child.stdout.on('close', failSoon('has closed its stdout'))
    // There is no 'close' while a child of the program holds its pipes.
    child.on('exit', failSoon('exited')).on('close', () => this.#fail('exited'))
  }

  get isClosing (): boolean {
    return this.#closing !== undefined
  }

  async send (message: JsonObject): Promise<void> {
    const { stdin } = this.group.child
    const now = this.lastUsed = performance.now()
    if (stdin.writableLength === 0) this.#waitingSince = now
    if (stdin.writableLength > MAX_UNREAD && now - this.#waitingSince > STOPPED_MS) {
      this.#fail('has stopped reading')
    }
    if (this.isClosing) throw new UpstreamFault('The upstream server was closed.')
    stdin.write(`${JSON.stringify(message)}\n`, this.#onWritten)
  }

  close (): Promise<void> {
    return (this.#closing ??= this.group.end().then(this.events.onGone))
  }

  readonly #onWritten = (): void => { this.#waitingSince = performance.now() }

  #takeLine (line: string): void {
    const messages = parseMessages(line)
    if (messages.length === 0) return this.#output.skipped(line)
    this.events.onMessage()
    for (const message of messages) this.user.receive(message)
  }

  /** If its ends do not say which call it answers, any call may be waiting for it. */
  #refuseLine (ends: string): void {
    const id = idOfResponse(ends)
    if (id === undefined) return this.#fail(TOO_LARGE)
    const { code, message } = new UpstreamFault(`The upstream server ${TOO_LARGE}. Ask for less.`)
    this.#log.error(`A hosted program ${TOO_LARGE}`)
    this.user.receive({ id, error: { code, message } })
  }

  /** An exit explains whatever else was noticed. */
  #fail (noticed: string): void {
    if (this.isClosing) return
    const { exitCode, signalCode } = this.group.child
    let cause = noticed
    if (exitCode !== null) cause = `exited with code ${exitCode}`
    if (signalCode !== null) cause = `was ended by ${signalCode}`
    const stderr = this.#output.endOfStderr
    this.#log.error({ exitCode, signal: signalCode, stderr }, `A hosted program ${cause}`)
    this.close()
    this.events.onFault(new UpstreamFault(`The upstream server ${cause}.`))
    this.user.lost(new Crashed(`The upstream server ${cause}. ` +
      'The call may have run in part or in full, and was not repeated.'))
  }
}

/** A response has three members, so its id stands at one of its ends. Ours are numbers. */
function idOfResponse (ends: string): number | undefined {
  const text = ends.replace(/\s/g, '').replace(/"jsonrpc":"2\.0",|,"jsonrpc":"2\.0"/g, '')
  const found = /^\{"id":(\d+),"(?:result|error)":/.exec(text) ??
    /^\{"(?:result|error)":.*,"id":(\d+)\}$/.exec(text)
  return found === null ? undefined : Number(found[1])
}
