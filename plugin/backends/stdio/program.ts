import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import type { Program } from '../../../types/hosted.js'
import type { Kind } from '../../hosted/backend.js'
import { UpstreamFault } from '../../hosted/wire.js'

export function programs (): Kind<Program> {
  return {
    check: (target) => target as Program,
    nameOf: ({ command }) => command,
    async connect ({ command, args = [], env, cwd }, user) {
      const child = spawn(command, args, { cwd, env: { PATH: process.env.PATH, ...env } })
      await once(child, 'spawn').catch(() => { throw new UpstreamFault('It did not start.') })
      const closed = once(child, 'close').then(() => user.lost(new UpstreamFault('It exited.')))
      child.stdin.on('error', () => {})
      createInterface({ input: child.stdout }).on('line', (line) => user.receive(JSON.parse(line)))
      return {
        async send (message) { child.stdin.write(`${JSON.stringify(message)}\n`) },
        close () {
          child.kill()
          return closed
        }
      }
    }
  }
}
