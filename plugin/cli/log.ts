import type { JsonObject } from '../protocol/json.js'

/** Fields of Fastify's and pino's that tell a person at a terminal nothing. */
const NOISE = ['level', 'time', 'pid', 'hostname', 'reqId', 'programPid', 'isCut']

/** The options of a logger that writes short lines to stderr, since stdout may carry messages. */
export const LOGGER = { level: 'info', stream: { write } }

export function say (line: string): void {
  // A program's or a client's text must not move the terminal's cursor.
  process.stderr.write(`${line.replace(/[^\P{Cc}\n\t]/gu, ' ')}\n`)
}

function write (json: string): void {
  const { msg, req, res, ...fields } = JSON.parse(json) as JsonObject
  if (req ?? res ?? String(msg).startsWith('Server listening')) return
  const details = Object.entries(fields).filter(([name]) => !NOISE.includes(name))
  say([msg, ...details.map(([name, value]) => `${name}=${JSON.stringify(value)}`)].join(' '))
}
