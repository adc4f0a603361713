import { basename } from 'node:path'
import { type JsonObject, objectOrEmpty } from '../protocol/json.js'

/** Fields of Fastify's and pino's that tell a person at a terminal nothing. */
const NOISE = ['level', 'time', 'pid', 'hostname', 'reqId', 'isCut', 'exitCode', 'signal']

/** The options of a logger that writes short lines to stderr, since stdout may carry messages. */
export const LOGGER = { level: 'info', stream: { write } }

export function say (line: string): void {
  // A program's or a client's text must not move the terminal's cursor.
  process.stderr.write(`${line.replace(/[^\P{Cc}\n\t]/gu, ' ')}\n`)
}

function write (json: string): void {
  const { msg, req, res, err, stderr, programPid, ...fields } = JSON.parse(json) as JsonObject
  if (req ?? res ?? String(msg).startsWith('Server listening')) return
  const { program, ...others } = fields
  const source = programPid === undefined ? '' : `${basename(String(program))}[${programPid}]: `
  // The line about a program's exit repeats the end of its stderr, which has been printed.
  if (stderr !== undefined && !('exitCode' in fields)) return say(`${source}${stderr}`)
  const cause = err === undefined ? '' : `: ${objectOrEmpty(err).message}`
  const details = Object.entries(source ? others : fields)
    .filter(([name]) => !NOISE.includes(name))
    .map(([name, value]) => `${name}=${JSON.stringify(value)}`)
  say([`${source}${msg}${cause}`, ...details].join(' '))
}
