import { execFile } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { launch } from '../support/process.js'

export const COMMAND = resolve('dist/plugin/cli/index.js')
export const PROGRAM = resolve('test/cli/program.js')
const COVERED = { NODE_V8_COVERAGE: process.env.COVERAGE_OF_COMMAND ?? '' }

/** Starts the command on a free port, and waits until its output matches `ready`. */
export async function command (t, args, ready = /Serving MCP at \S+\n/, env = {}) {
  const running = await launch(t, process.execPath, [COMMAND, '--port', '0', ...args], ready, { ...COVERED, ...env })
  return Object.assign(running, { url: /Serving MCP at (\S+)/.exec(running.output)[1] })
}

/** Runs it to its end, with `input` on its stdin. */
export const run = (args, { input = '', env } = {}) => new Promise((resolve) => {
  const options = { env: { ...process.env, NODE_OPTIONS: '', ...COVERED, ...env }, timeout: 60_000 }
  execFile(process.execPath, [COMMAND, ...args], options, (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }))
    .stdin.end(input)
})

export function saved (t, content) {
  const path = join(t.testdir(), 'mcp.json')
  writeFileSync(path, content)
  return path
}
