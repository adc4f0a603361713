import { fork } from 'node:child_process'
import { once } from 'node:events'

/** Starts a server script that sends its address, and then answers each message with one. */
export async function startChild (script, options, execArgv = []) {
  const child = fork(new URL(script, import.meta.url), [JSON.stringify(options)], { execArgv })
  const exited = once(child, 'exit')
  const died = exited.then(([code, signal]) => { throw new Error(`${script} ended with ${code ?? signal}`) })
  const next = async () => (await Promise.race([once(child, 'message'), died]))[0]
  return {
    origin: await next(),
    exited,
    ask: (message = 'usage') => child.send(message) && next(),
    stop: (signal) => child.kill(signal) && exited
  }
}
