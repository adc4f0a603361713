// Calls that ask, and whose clients never come back, on a server of their own with a small heap.
import { accept, answering, CAN_ASK } from '../../test/support/asking.js'
import { open, send, sleep, until } from '../../test/support/http.js'
import { modern, rpc } from '../../test/support/messages.js'
import { shakeHands } from '../../test/support/servers.js'
import { startChild } from '../child.js'
import { check, mib, repeat, scaled } from './checks.js'

const HEAP_CAP_MIB = 128
/** The defaults of `waitingCallBytes` and `liveServerBytes` together. */
const MAX_GROWTH = HEAP_CAP_MIB / 2
const IDLE_TIMEOUT = 20_000
const LARGE = 'x'.repeat(2 ** 20)

const ask = (params) => modern('tools/call', { name: 'ask', ...params }, { capabilities: CAN_ASK })

async function hold (url, request = ask()) {
  const { last, text } = await send(url, request)
  // A large call may give way at once, and so may the call that a retry names.
  if (!/input_required|Too many calls are waiting|names no call/.test(text)) throw new Error(text)
  return last
}

async function holdWithUnknownKey (url) {
  const { headers, body } = ask()
  await hold(url, { headers, body: { ...body, note: LARGE } })
}

async function holdAfterRetry (url) {
  const asked = await hold(url)
  if (asked.result) await hold(url, ask({ ...answering(asked, accept({ name: 'Ann' })), _meta: { note: LARGE } }))
}

async function leaveSession (url) {
  const headers = await shakeHands(url, { capabilities: CAN_ASK })
  const call = await open(url, { headers, body: rpc('tools/call', { name: 'ask' }) })
  const { id } = await until(() => call.messages[0], 60_000)
  await send(url, { headers, body: { jsonrpc: '2.0', id, result: accept({ name: LARGE }) } })
  await until(() => call.messages.length > 1, 60_000)
  call.drop()
}

const LOADS = [
  ['small calls', scaled(15_000), (url) => hold(url)],
  ['calls with 1 MiB under an unknown key', 60, holdWithUnknownKey],
  ['calls with 1 MiB that a middleware leaves out', 60, (url) => hold(url, ask({ arguments: { dropped: LARGE } }))],
  ['calls whose retry has 1 MiB', 60, holdAfterRetry],
  ['sessions whose first answer has 1 MiB', 60, leaveSession]
]

export async function unansweredQuestions () {
  const flags = ['--expose-gc', `--max-old-space-size=${HEAP_CAP_MIB}`]
  const server = await startChild('soak/questions-server.js', { idleTimeout: IDLE_TIMEOUT }, flags)
  const urls = ['typed', 'shared', 'old'].map((path) => `${server.origin}/${path}`)
  try {
    // To warm up: compiled code counts as heap.
    await repeat(30, (index) => hold(urls[index % urls.length]))
    const before = await server.ask()
    for (const [what, count, leave] of LOADS) {
      await repeat(count, (index) => leave(urls[index % urls.length]), 4)
      const growth = await server.ask() - before
      check(growth < MAX_GROWTH, `${count} ${what}: the heap has grown by ${mib(growth)}`)
    }
    await sleep(IDLE_TIMEOUT + 5000)
    const after = await server.ask()
    check(after - before < 5, `once they have expired: heap ${mib(before)} before, ${mib(after)} after`)
  } finally {
    await server.stop()
  }
}
