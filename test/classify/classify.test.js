import fc from 'fast-check'
import t from 'tap'
import * as main from 'fastify-mcp-era'
import * as classifier from 'fastify-mcp-era/classify'
import { anyRequest, runs } from '../support/arbitraries.js'
import { claiming, HANDSHAKES, MODERN, notification, rpc, VERSION } from '../support/messages.js'

const { classify, checkVersionHeader, crossCheckVersion, header } = classifier
const ping = rpc('ping')

const RULES = [
  [1, 'get', claiming(MODERN), MODERN, ['handshake', null]],
  [1, 'post', claiming(MODERN), MODERN, ['modern', MODERN]],
  ...[null, undefined, '', '{', '7', 'null', '"a"', Buffer.from([0x7b, 0xff, 0x7d])].map((body) => [2, 'POST', body, MODERN, ['handshake', null]]),
  [3, 'POST', [], MODERN, ['handshake', null]],
  [3, 'POST', [1, [claiming(MODERN)]], MODERN, ['handshake', null]],
  [3, 'POST', [claiming('2025-06-18')], undefined, ['handshake', null]],
  [3, 'POST', [claiming(4, 1), claiming(MODERN, 2)], undefined, ['invalid-claim', -32602, 1]],
  [3, 'POST', [claiming(MODERN, 2), claiming(4, 1)], undefined, ['batch-not-allowed', -32600, undefined]],
  ...[null, '', 4, {}, [MODERN]].map((claim) => [4, 'POST', claiming(claim), MODERN, ['invalid-claim', -32602, 7]]),
  ...[0, '', 'a'].map((id) => [5, 'POST', claiming(MODERN, id), '2025-11-25', ['version-mismatch', -32020, id]]),
  ...[null, 1.5, 2 ** 53, {}].map((id) => [5, 'POST', claiming(MODERN, id), 'x', ['version-mismatch', -32020, undefined]]),
  ...HANDSHAKES.map((claim) => [6, 'POST', claiming(claim), claim, ['handshake', claim]]),
  [6, 'POST', claiming('1999-01-01'), undefined, ['modern', '1999-01-01']],
  [6, 'POST', `\uFEFF${JSON.stringify(claiming(MODERN))}`, '', ['modern', MODERN]],
  [6, 'POST', Buffer.from(`\uFEFF${JSON.stringify(claiming(MODERN))}`), `${MODERN},${MODERN}`, ['modern', MODERN]],
  ...[undefined, '2025-11-25', '2099-01-01'].map((sent) => [7, 'POST', ping, sent, ['handshake', null]]),
  [8, 'POST', notification('a'), MODERN, ['modern', MODERN]],
  [8, 'POST', rpc('a', {}, null), MODERN, ['modern', MODERN]],
  [9, 'POST', ping, MODERN, ['missing-claim', -32602, 7]]
]

t.test('the nine rules', async (t) => {
  for (const [rule, method, body, sent, expected] of RULES) {
    const raw = body !== null && typeof body === 'object' && !Buffer.isBuffer(body) ? JSON.stringify(body) : body
    const { era, version, rejection } = classify(method, raw, { [VERSION]: sent })
    t.strictSame(era ? [era, version] : [rejection.reason, rejection.body.error.code, rejection.body.id], expected, `rule ${rule}: ${raw}`)
    if (rejection) t.equal(rejection.status, 400)
  }
})

t.test('options name further modern revisions', async (t) => {
  const verdict = (sent, modernRevisions) => classify('POST', JSON.stringify(notification('a')), { [VERSION]: sent }, { modernRevisions }).era
  t.equal(verdict('2027-03-01', ['2027-03-01']), 'modern')
  t.equal(verdict(MODERN, ['2027-03-01']), 'modern')
  t.equal(verdict('2027', '2027-03-01'), 'handshake', 'a string is no list')
})

t.test('header', async (t) => {
  for (const [headers, expected] of [
    [{ 'X-A': ' 1 ' }, '1'], [{ 'x-a': '1, 1,1,' }, '1'], [{ 'x-a': ['1', '1'] }, '1'], [{ 'x-a': '1', 'X-A': '2' }, '1, 2'],
    [new Headers({ 'x-a': '1' }), '1'], [{ get: 'a header named get', 'x-a': '1' }, '1'],
    [{ 'x-a': '' }, null], [{ 'x-a': ' , ' }, null], [{ 'x-a': 1 }, null], [{ 'x-b': '1' }, null], [null, null],
    [{ get () { throw new Error() } }, null]
  ]) t.equal(header(headers, 'X-a'), expected)
})

t.test('crossCheckVersion', async (t) => {
  for (const pair of [[MODERN, MODERN], [null, MODERN], ['', MODERN], [MODERN, undefined], [`${MODERN}, ${MODERN}`, MODERN]]) {
    t.equal(crossCheckVersion(...pair), null)
  }
  t.equal(crossCheckVersion('a', 'b\n'), 'The MCP-Protocol-Version header says "a", but the body claims "b\\n".')
  t.ok(crossCheckVersion('a', 'b'.repeat(1e5)).length < 200)
})

t.test('checkVersionHeader', async (t) => {
  for (const sent of [undefined, null, '', ...HANDSHAKES]) t.equal(checkVersionHeader(sent), null)
  t.strictSame(checkVersionHeader(MODERN), {
    status: 400,
    reason: 'unsupported-version',
    body: { jsonrpc: '2.0', error: { code: -32022, message: `Unsupported protocol version "${MODERN}".`, data: { requested: MODERN, supported: HANDSHAKES } } }
  })
  t.strictSame(checkVersionHeader('2024-11-05', ['2025-06-18']).body.error.data.supported, ['2025-06-18'])
})

t.test('nothing throws, whatever it is given', async (t) => {
  const anything = fc.anything({ withBigInt: true, withMap: true, withTypedArray: true, withNullPrototype: true, withBoxedValues: true })
  const report = fc.check(fc.property(anyRequest, anything, anything, ({ method, body, headers }, a, b) => {
    header(a, b)
    crossCheckVersion(a, b)
    checkVersionHeader(a, b)
    checkVersionHeader('x', b)
    return [[method, body, headers], [a, body, b], ['POST', a, headers, b], ['POST', body, a, { modernRevisions: b }]]
      .every((args) => ['modern', 'handshake', null].includes(classify(...args).era))
  }), runs(2000))
  t.equal(report.counterexample, null)
})

t.test('the exports', async (t) => {
  const names = ['HANDSHAKE_REVISIONS', 'MODERN_REVISIONS', 'PROTOCOL_VERSION_HEADER', 'checkVersionHeader', 'classify', 'crossCheckVersion', 'header']
  t.strictSame(Object.keys(classifier), names)
  t.strictSame(Object.keys(main), [...names, 'JsonRpcErrorResponse', 'JsonRpcNotification', 'JsonRpcRequest', 'ModernEnvelope', 'default', 'mcpEra'].sort())
})
