import { spawn, spawnSync } from 'node:child_process'
import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import net from 'node:net'
import { until } from './http.js'

/** The program that stands in for `redis-server`. Set it to `valkey-server` to test against Valkey. */
export const REDIS_SERVER = process.env.REDIS_SERVER ?? 'redis-server'

export const isInstalled = (program) => spawnSync('sh', ['-c', 'command -v "$0"', program]).status === 0

/** Options for a test that needs a program: a skip where it is absent, but never under .ci/run. */
export function needs (...programs) {
  const wanted = programs.map((program) => program === 'redis-server' ? REDIS_SERVER : program)
  const missing = wanted.filter((program) => !isInstalled(program)).join(' and ')
  if (missing && process.env.REQUIRE_PROGRAMS) throw new Error(`${missing} must be installed`)
  return missing ? { skip: `${missing} is not installed` } : {}
}

/** Below the range from which the system hands out ports, so that no other socket takes it before its server does. */
export async function freePort () {
  const port = randomInt(10_000, 32_000)
  const server = net.createServer().listen(port, '127.0.0.1')
  const isFree = await once(server, 'listening').then(() => true, () => false)
  await once(server.close(), 'close')
  return isFree ? port : freePort()
}

/** Starts a program that the test's end stops, and waits until its output matches `ready`. */
export async function launch (t, command, args, ready, env) {
  // tap puts its loaders into every spawn's NODE_OPTIONS. Without them, a child starts as it would for a user.
  const child = spawn('env', ['-u', 'NODE_OPTIONS', command, ...args], { env: { ...process.env, ...env } })
  const exited = once(child, 'exit')
  const running = {
    output: '',
    signal: (name) => child.kill(name),
    stop: async (name = 'SIGKILL') => {
      child.kill(name)
      return (await exited)[0]
    }
  }
  t.teardown(() => running.stop())
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => { running.output += chunk })
  await until(() => ready.test(running.output) || child.exitCode !== null, 60_000)
  if (child.exitCode !== null) throw new Error(`${command} ${args.join(' ')} ended: ${running.output}`)
  return running
}

/** Starts a script that prints "Serving MCP at <url>". */
export async function serve (t, script, env) {
  const ready = /Serving MCP at (\S+)\n/
  const running = await launch(t, process.execPath, [script], ready, { PORT: '0', ...env })
  return Object.assign(running, { url: ready.exec(running.output)[1] })
}
