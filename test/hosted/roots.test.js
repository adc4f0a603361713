import t from 'tap'
import { answering } from '../support/asking.js'
import { heard, host, modernCaller, OWNERS, as, reportIn, sessionCaller } from './fixture-host.js'

const ASK = { method: 'roots/list' }
const ROOTS = { roots: [{ uri: 'file:///' }] }
const CHANGED = 'notifications/roots/list_changed'
const AT_START = { after: { 'notifications/initialized': [{ id: 'roots', ...ASK }] } }
const answerIn = ({ seen }) => seen.find(({ id }) => id === 'roots')
const inputRequired = { result: { resultType: 'input_required', inputRequests: { it: ASK } } }

t.test('by default a handshake server learns nothing of roots', async (t) => {
  const { url } = await host(t, AT_START, OWNERS)
  const session = await sessionCaller(url, as('ada'))
  await session.post({ method: CHANGED })
  for (const caller of [session, modernCaller(url, as('ada'))]) {
    const { seen, answer } = await caller.report({ ask: ASK })
    t.equal(answer.error.code, -32601)
    t.equal(answerIn({ seen }).error.code, -32601)
    t.notOk(seen.find(({ method }) => method === 'initialize').params.capabilities.roots)
    t.notOk(seen.some(({ method }) => method === CHANGED))
  }
})

t.test('nor does a modern server, even from an answer that it did not ask for', async (t) => {
  const caller = modernCaller((await host(t, { era: 'modern' })).url)
  const { params } = reportIn(await caller.call({}, { inputResponses: { it: ROOTS, other: { action: 'cancel' } } })).seen.at(-1)
  t.strictSame(params.inputResponses, { other: { action: 'cancel' } })
  t.notOk(params._meta['io.modelcontextprotocol/clientCapabilities'].roots)
  t.equal((await caller.call({ response: inputRequired })).error.code, -32601)
})

t.test('with roots: true', async (t) => {
  const { url } = await host(t, AT_START, { ...OWNERS, roots: true })

  await t.test('a request from the start reaches a session with no GET stream, on its first call', async (t) => {
    const session = await sessionCaller(url, as('ada'))
    await session.request('tools/list')
    const call = await session.start()
    await session.post({ id: (await heard(call, 'roots/list')).id, result: ROOTS })
    await call.ended
    await session.post({ method: CHANGED })
    const report = await session.report()
    t.strictSame(answerIn(report).result, ROOTS)
    t.ok(report.seen.some(({ method }) => method === CHANGED))
  })

  await t.test('a request between calls goes on the GET stream', async (t) => {
    const { url } = await host(t, { after: { [CHANGED]: [{ id: 'roots', ...ASK }] } }, { roots: true })
    const session = await sessionCaller(url)
    const stream = await session.listen()
    await session.post({ method: CHANGED })
    await session.post({ id: (await heard(stream, 'roots/list')).id, result: ROOTS })
    t.strictSame((await session.received(({ id }) => id === 'roots')).result, ROOTS)
    stream.drop()
  })

  await t.test('a request from the start reaches a modern client that has roots', async (t) => {
    t.equal((await modernCaller(url, as('bob'), {}).report({ ask: ASK })).answer.error.code, -32601)
    const caller = modernCaller(url, as('ada'))
    await caller.request('tools/list')
    const retry = answering(await caller.call(), ROOTS)
    await caller.call({}, retry)
    t.strictSame((await caller.received(({ id }) => id === 'roots')).result, ROOTS)
  })

  await t.test('a modern server can ask', async (t) => {
    const caller = modernCaller((await host(t, { era: 'modern' }, { roots: true })).url)
    const retry = answering(await caller.call({ response: inputRequired }), ROOTS)
    t.strictSame(reportIn(await caller.call({}, retry)).seen.at(-1).params.inputResponses, { it: ROOTS })
  })

  await t.test('a handshake server that all share still gets none, since it would keep them', async (t) => {
    const caller = modernCaller((await host(t, {}, { roots: true, shared: true })).url)
    t.equal((await caller.report({ ask: ASK })).answer.error.code, -32601)
  })
})
