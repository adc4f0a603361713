import { Type } from '@sinclair/typebox'
import t from 'tap'
import { newServer, serve } from '../support/catalog.js'
import { checkEveryLeg } from '../support/eras.js'
import { open, send, until } from '../support/http.js'
import { handshake, modern, notification, rpc, VERSION } from '../support/messages.js'
import { serveLegs, shakeHands } from '../support/servers.js'

const ROUNDED = '9007199254740993'
/** Writes `digits` in the place of each string `N`, as no JavaScript number could. */
const holding = (digits, request) => ({ ...request, body: JSON.stringify(request.body).replaceAll('"N"', digits) })

checkEveryLeg(t, {
  async 'a request with an integer that would be rounded is told to send text' (t, start) {
    const { url, call, request } = await start()
    for (const digits of [ROUNDED, `-${ROUNDED}`, `${ROUNDED}.0`, '1152921504606846976', '1152921504606847000', '9'.repeat(400)]) {
      const { result } = (await send(url, holding(digits, call('add', { a: 1, b: 2, ids: [1, 'N'] })))).last
      t.match(result, { isError: true, content: [{ text: /^Invalid arguments: arguments\/ids\/1 is an integer .* as text/ }] }, digits)
    }
    for (const exact of ['9007199254740991', '9007199254740992', '10000000000000000000', '1e300', `${ROUNDED}.5`, `[1e300,"\\"${ROUNDED}"]`]) {
      t.strictSame((await send(url, holding(exact, call('add', { a: 1, b: 2, id: 'N' })))).last.result.content[0].text, '3', exact)
    }
    const { error } = (await send(url, holding(ROUNDED, request('resources/read', { uri: 'test://refused', id: 'N' })))).last
    t.match(error, { code: -32602, message: 'params/id is an integer' })
  }
})

t.test('the rest of a batch is served, and a notification is refused', async (t) => {
  const ids = []
  const ask = await serve(t, newServer().tool('a', {}, ({ id }) => String(ids.push(id))))
  const body = ['N', 1].map((id, index) => rpc('tools/call', { name: 'a', arguments: { id } }, index))
  const { text } = await ask(holding(ROUNDED, { headers: { [VERSION]: '2025-03-26' }, body }))
  t.match(text, /"id":0,"error":{"code":-32602/)
  t.strictSame(ids, [1])
  t.match(await ask(holding(ROUNDED, { body: notification('notifications/own', { id: 'N' }) })), { status: 400, text: 'as text' })
})

t.test('a rounded answer never reaches the handler', async (t) => {
  const form = Type.Object({ id: Type.Integer() })
  const server = newServer({ sessions: {} }).tool('a', {}, async (_args, { elicit }) => JSON.stringify(await elicit('Which?', form)))
  const ask = await serve(t, server)
  const [capabilities, answer] = [{ elicitation: {} }, { action: 'accept', content: { id: 'N' } }]
  const { inputRequests, requestState } = await ask.result(modern('tools/call', { name: 'a' }, { capabilities }))
  const retry = modern('tools/call', { name: 'a', requestState, inputResponses: { [Object.keys(inputRequests)[0]]: answer } }, { capabilities })
  t.match((await ask(holding(ROUNDED, retry))).last.error, { code: -32602, message: 'as text' })

  const headers = await shakeHands(ask.url, { capabilities })
  const stream = await open(ask.url, { headers, body: rpc('tools/call', { name: 'a' }) })
  const { id } = await until(() => stream.messages[0])
  await ask(holding(ROUNDED, { headers, body: { jsonrpc: '2.0', id, result: answer } }))
  t.match((await until(() => stream.messages[1])).error, { code: -32602, message: /^Invalid answer/ })
})

t.test('a plain leg gets the request, with its digits in mcpRawBody', async (t) => {
  const leg = async (app) => app.post('/', async (request) => request.mcpRawBody.toString())
  const { url } = await serveLegs(t, { legs: { handshake: leg } })
  t.match((await send(url, holding(ROUNDED, handshake('tools/call', { name: 'a', arguments: { id: 'N' } })))).text, `"id":${ROUNDED}`)
})

t.test('a BigInt in a result is an error that says to send text', async (t) => {
  const give = ({ id }) => ({ structuredContent: { id: BigInt(id) } })
  const ask = await serve(t, newServer().tool('loose', {}, give).tool('strict', { output: Type.Object({ id: Type.Integer() }) }, give))
  for (const name of ['loose', 'strict']) {
    t.match(await ask.result(modern('tools/call', { name, arguments: { id: ROUNDED } })), { isError: true, content: [{ text: 'as text' }] })
  }
})
