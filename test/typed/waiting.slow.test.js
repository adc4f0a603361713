import { fileURLToPath } from 'node:url'
import t from 'tap'
import { typedServer } from 'fastify-mcp-era/typed'
import { waitingBudget } from '../../dist/plugin/limits/budget.js'
import { accept, CAN_ASK } from '../support/asking.js'
import { record } from '../support/hooks.js'
import { open, send, until } from '../support/http.js'
import { rpc, text } from '../support/messages.js'
import { launch } from '../support/process.js'
import { serveLegs, shakeHands } from '../support/servers.js'

const SCRIPT = fileURLToPath(new URL('capped-server.js', import.meta.url))
const READY = /Serving MCP at (\S+)\n/

async function asking (url) {
  const headers = await shakeHands(url, { capabilities: CAN_ASK })
  return {
    async ask (args) {
      const answer = await open(url, { headers, body: rpc('tools/call', { name: 'wipe', arguments: args }) })
      await until(() => answer.last)
      return answer
    },
    async agree (answer) {
      await send(url, { headers, body: { jsonrpc: '2.0', id: answer.messages[0].id, result: accept({}) } })
      await answer.ended
      return answer.last.result
    }
  }
}

t.test('abandoned questions with large arguments do not fill a heap of 200 MiB', async (t) => {
  const { output } = await launch(t, process.execPath, ['--max-old-space-size=200', SCRIPT], READY)
  const { ask, agree } = await asking(READY.exec(output)[1])
  const long = { text: 'x'.repeat(900_000) }
  const [small, oldest] = [await ask({}), await ask(long)]
  for (let count = 0; count < 90; count++) (await ask(long)).drop()
  for (let count = 0; count < 8; count++) (await ask({ rows: Array(300_000).fill({}) })).drop()

  await oldest.ended
  const [question, withdrawal, { error }] = oldest.messages
  t.equal(withdrawal.params.requestId, question.id)
  t.match(error, { code: -32603, message: 'Too many calls are waiting' })
  t.strictSame([await agree(small), await agree(await ask(long))], [text('wiped'), text('wiped')], 'a small one and a new one stay')
})

t.test('a call that is given up ends once, and a late yes runs nothing', async (t) => {
  let runs = 0
  const server = typedServer({ name: 'test', version: '1' }, { sessions: {} }).tool('wipe', { confirm: 'Sure?' }, () => String(++runs))
  const { ask, agree } = await asking((await serveLegs(t, server)).url)
  const seen = record(server)
  const waiting = await ask({})
  const others = { rank: 0, release () {} }
  for (const size of [2 ** 40, 0]) waitingBudget.set(others, size)
  await agree(waiting)
  t.strictSame([await seen.ended(), runs, server.stats().calls], [['wipe error'], 0, 0])
})

t.test('a call on a session that asks again', async (t) => {
  const server = typedServer({ name: 'test', version: '1' }, { sessions: {} })
    .tool('steps', {}, async (_args, { progress, requestState, inputResponses }) => {
      for (const step of [0, 1]) await progress(step)
      if (!requestState) return { resultType: 'input_required', requestState: 'again' }
      await progress(2)
      return String(inputResponses)
    })
  const { url } = await serveLegs(t, server)
  const headers = await shakeHands(url)
  for (let call = 0; call < 2; call++) {
    const { messages, last } = await send(url, { headers, body: rpc('tools/call', { name: 'steps', _meta: { progressToken: 'p' } }) })
    t.strictSame(messages.slice(0, -1).map(({ params }) => params.progress), [0, 1, 2], 'its progress only grows')
    t.strictSame(last.result, text('undefined'), 'it gets no inputResponses if it asked nothing')
  }
})
