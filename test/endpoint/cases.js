// Model-labelled requests, each with the answer that the endpoint owes it.
import {
  CAPABILITIES, CLAIM, claiming, envelope, HANDSHAKES, initialize, LATEST_HANDSHAKE as OLD, modern, MODERN, notification, rpc, VERSION
} from '../support/messages.js'

const NEXT = '2027-03-01'
const UNKNOWN = '2099-01-01'
const ALL = [MODERN, ...HANDSHAKES]

export const ENDPOINTS = {
  both: {},
  modernOnly: { handshake: undefined },
  handshakeOnly: { modern: undefined },
  custom: { versions: { modern: [MODERN, NEXT], handshake: ['2025-06-18'] } }
}

const under = (version, body, headers) => ({ headers: { [VERSION]: version, ...headers }, body })
const listing = (version, body) => under(version, body, { 'mcp-method': 'tools/list' })
const bare = (body, headers) => under(undefined, body, headers)
const bodiless = (method, version) => ({ method, headers: { [VERSION]: version } })
const listWith = (headers) => modern('tools/list', {}, { headers })
const call = (name, sent) => modern('tools/call', { name, arguments: {} }, { headers: { 'mcp-name': sent } })
const task = (method, sent) => modern(method, { taskId: 'one' }, { headers: { 'mcp-name': sent } })
const list = rpc('tools/list')

const served = (leg, version = null) => ({ leg, version })
const refusal = (reason, code, id, status = 400) => ({ reason, status, code, id })
const unsupported = (id, requested, supported) => ({ ...refusal('unsupported-version', -32022, id), data: { requested, supported } })

export const CASES = {
  both: [
    ['a first initialize', bare(initialize()), served('handshake')],
    ['initialize asking for a modern revision', bare(initialize(MODERN)), served('handshake')],
    ['handshake header', under(OLD, list), served('handshake', OLD)],
    ['neither header nor claim', bare(list), served('handshake')],
    ['blank header', under('', list), served('handshake')],
    ['handshake claim', under(OLD, claiming(OLD)), served('handshake', OLD)],
    ['handshake claim, no header', bare(claiming(OLD)), served('handshake', OLD)],
    ['capabilities alone claim nothing', under(OLD, rpc('tools/list', { _meta: { [CAPABILITIES]: {} } })), served('handshake', OLD)],
    ['an envelope among arguments claims nothing', under(OLD, rpc('tools/call', { name: 'a', arguments: { _meta: envelope() } })), served('handshake', OLD)],
    ['handshake notification', under(OLD, notification('notifications/initialized')), served('handshake', OLD)],
    ['a client\'s response', under(OLD, { jsonrpc: '2.0', id: 3, result: {} }), served('handshake', OLD)],
    ['a client\'s error', under(OLD, { jsonrpc: '2.0', id: 3, error: {} }), served('handshake', OLD)],
    ['handshake batch', bare([list, rpc('ping', undefined, 8)]), served('handshake')],
    ['GET', bodiless('GET', OLD), served('handshake', OLD)],
    ['DELETE, typed as JSON, empty', bodiless('DELETE', OLD), served('handshake', OLD)],
    ['DELETE with junk', { method: 'DELETE', headers: { 'content-type': 'junk', 'content-length': '1' }, body: '{' }, served('handshake')],
    ['repeated handshake header', under(`${OLD}, ${OLD}`, list), served('handshake', OLD)],
    ['charset parameter', bare(list, { 'content-type': 'application/json; charset=utf-8' }), served('handshake')],
    ['content type in capitals', bare(list, { 'content-type': 'Application/JSON;Charset=UTF-8' }), served('handshake')],
    ['space before a parameter', bare(list, { 'content-type': 'application/json ; charset=utf-8' }), served('handshake')],
    ['Accept of anything', bare(initialize(), { accept: '*/*' }), served('handshake')],

    ['modern', modern('tools/list'), served('modern', MODERN)],
    ['modern, id 0', modern('tools/list', {}, { id: 0 }), served('modern', MODERN)],
    ['modern, leftover session id', listWith({ 'mcp-session-id': 'x' }), served('modern', MODERN)],
    ['modern, repeated headers', listWith({ [VERSION]: `${MODERN}, ${MODERN}`, 'mcp-method': 'tools/list, tools/list' }), served('modern', MODERN)],
    ['modern, named initialize', modern('initialize'), served('modern', MODERN)],
    ['modern notification', under(MODERN, notification('notifications/cancelled', { requestId: 1 })), served('modern', MODERN)],
    ['plain Mcp-Name', call('add', 'add'), served('modern', MODERN)],
    ['repeated Mcp-Name', call('add', 'add, add'), served('modern', MODERN)],
    ['a name that looks repeated', call('a, a', 'a, a'), served('modern', MODERN)],
    ['wrapped Mcp-Name', call('größe', '=?base64?Z3LDtsOfZQ==?='), served('modern', MODERN)],
    ['Mcp-Name of a resource', modern('resources/read', { uri: 'file:///a' }), served('modern', MODERN)],
    ['byte order mark', listing(MODERN, `\uFEFF${JSON.stringify(claiming(MODERN))}`), served('modern', MODERN)],
    ['loopback page', listWith({ origin: 'http://localhost:6274' }), served('modern', MODERN)],

    ['old header, modern claim', listing(OLD, claiming(MODERN)), refusal('version-mismatch', -32020, 7)],
    ['modern header, old claim', listing(MODERN, claiming(OLD)), refusal('version-mismatch', -32020, 7)],
    ['modern header, unknown claim', listing(MODERN, claiming(UNKNOWN)), refusal('version-mismatch', -32020, 7)],
    ['unknown header, modern claim', listing(UNKNOWN, claiming(MODERN)), refusal('version-mismatch', -32020, 7)],
    ['modern claim alone', listing(undefined, claiming(MODERN)), refusal('missing-header', -32020, 7)],
    ['modern header alone', listing(MODERN, list), refusal('missing-claim', -32602, 7)],
    ...[42, '', null].map((claim) => [`claim of ${claim}`, bare(claiming(claim)), refusal('invalid-claim', -32602, 7)]),
    ['no capabilities', listing(MODERN, rpc('tools/list', { _meta: { [CLAIM]: MODERN } })), refusal('invalid-envelope', -32602, 7)],
    ['capabilities in an array', modern('tools/list', {}, { capabilities: [] }), refusal('invalid-envelope', -32602, 7)],
    ['unknown revision throughout', listing(UNKNOWN, claiming(UNKNOWN, 0)), unsupported(0, UNKNOWN, [MODERN])],
    ['unknown header alone', under(UNKNOWN, list), unsupported(7, UNKNOWN, ALL)],
    ['unknown header on a batch', under(UNKNOWN, [list]), unsupported(undefined, UNKNOWN, ALL)],
    ['nonsense header on initialize', under('banana', initialize()), unsupported(0, 'banana', ALL)],
    ['two revisions in the header', under(`${OLD}, ${MODERN}`, list), unsupported(7, `${OLD}, ${MODERN}`, ALL)],
    ['GET, unknown header', bodiless('GET', '1900-01-01'), unsupported(undefined, '1900-01-01', ALL)],
    ['GET, modern header', bodiless('GET', MODERN), unsupported(undefined, MODERN, HANDSHAKES)],
    ['modern claim within a batch', bare([list, claiming(MODERN, 8)]), refusal('batch-not-allowed', -32600)],
    ['modern batch of one', listing(MODERN, [claiming(MODERN)]), refusal('batch-not-allowed', -32600)],
    ['batch of scalars, modern header', under(MODERN, [1]), refusal('batch-not-allowed', -32600)],
    ['bad claim within a batch', bare([list, claiming(42, 8)]), refusal('invalid-claim', -32602, 8)],
    ['batch of nothing', bare([]), refusal('invalid-message', -32600)],
    ['scalar', bare('7'), refusal('invalid-message', -32600)],
    ['broken JSON', bare('{"jsonrpc":'), refusal('body-not-json', -32700)],
    ['broken JSON, modern header', listing(MODERN, '{"jsonrpc":'), refusal('body-not-json', -32700)],
    ['no body', bare(''), refusal('body-empty', -32700)],
    ['modern, id null', listing(MODERN, claiming(MODERN, null)), refusal('invalid-message', -32600)],
    ['modern, JSON-RPC 1', listing(MODERN, { ...claiming(MODERN), jsonrpc: '1.0' }), refusal('invalid-message', -32600, 7)],
    ['Mcp-Method absent', under(MODERN, claiming(MODERN)), refusal('missing-header', -32020, 7)],
    ['Mcp-Method wrong', listWith({ 'mcp-method': 'prompts/list' }), refusal('header-mismatch', -32020, 7)],
    ['Mcp-Method wrong on a notification', listing(MODERN, notification('a')), refusal('header-mismatch', -32020)],
    ['Mcp-Method wrapped', listWith({ 'mcp-method': `=?base64?${btoa('tools/list')}?=` }), refusal('header-mismatch', -32020, 7)],
    ['Mcp-Name absent', call('add', undefined), refusal('missing-header', -32020, 7)],
    ['Mcp-Name wrong', call('drop', 'read'), refusal('header-mismatch', -32020, 7)],
    ['Mcp-Name blank', call('drop', ''), refusal('header-mismatch', -32020, 7)],
    ['Mcp-Name wrong for a prompt', modern('prompts/get', { name: 'a' }, { headers: { 'mcp-name': 'b' } }), refusal('header-mismatch', -32020, 7)],
    ...['tasks/get', 'tasks/update', 'tasks/cancel'].flatMap((method) => [
      [`${method}, Mcp-Name of another task`, task(method, 'two'), refusal('header-mismatch', -32020, 7)],
      [`${method}, Mcp-Name of its task`, task(method, 'one'), served('modern', MODERN)],
      [`${method}, wrapped Mcp-Name`, task(method, '=?base64?b25l?='), served('modern', MODERN)],
      [`${method}, Mcp-Name absent`, task(method, undefined), served('modern', MODERN)]
    ]),
    ['Mcp-Name on a method that has none', task('tasks/other', 'two'), served('modern', MODERN)],
    ['Mcp-Name badly wrapped', call('add', '=?base64?YW!Rk?='), refusal('header-mismatch', -32020, 7)],
    ['Mcp-Name not ASCII', call('é', 'é'), refusal('header-mismatch', -32020, 7)],
    ['plain text', bare(list, { 'content-type': 'text/plain' }), refusal('unsupported-media-type', -32600, undefined, 415)],
    ['a type that only begins like JSON', bare(list, { 'content-type': 'application/json-seq' }), refusal('unsupported-media-type', -32600, undefined, 415)],
    ['no content type', bare(undefined, { 'content-type': undefined }), refusal('unsupported-media-type', -32600, undefined, 415)],
    ['foreign page', listWith({ origin: 'https://site.example' }), refusal('origin-not-allowed', -32600, undefined, 403)],
    ['foreign page comes before the method', { method: 'PUT', headers: { origin: 'null' } }, refusal('origin-not-allowed', -32600, undefined, 403)],
    ['PUT', { method: 'PUT', body: list }, refusal('method-not-allowed', -32600, undefined, 405)]
  ],
  modernOnly: [
    ['initialize', bare(initialize()), unsupported(0, OLD, [MODERN])],
    ['no revision named', bare([list]), unsupported(undefined, '2025-03-26', [MODERN])],
    ['GET', bodiless('GET', OLD), refusal('method-not-allowed', -32600, undefined, 405)]
  ],
  handshakeOnly: [
    ['discovery', modern('server/discover', {}, { id: 0 }), { ...unsupported(0, MODERN, HANDSHAKES), code: -32000 }],
    ['a later revision', modern('tools/list', {}, { claim: NEXT }), { ...unsupported(7, NEXT, HANDSHAKES), code: -32000 }],
    ['modern claim alone', bare(claiming(MODERN)), { ...unsupported(7, MODERN, HANDSHAKES), code: -32000 }],
    ['modern notification', under(MODERN, notification('a')), { ...unsupported(undefined, MODERN, HANDSHAKES), code: -32000 }]
  ],
  custom: [
    ['header switched off', under(OLD, list), unsupported(7, OLD, [MODERN, NEXT, '2025-06-18'])],
    ['claim switched off', bare(claiming(OLD)), unsupported(7, OLD, [MODERN, NEXT, '2025-06-18'])],
    ['claim switched off, in a batch', bare([claiming(OLD)]), unsupported(7, OLD, [MODERN, NEXT, '2025-06-18'])],
    ['initialize, header switched off', under(OLD, initialize()), served('handshake', OLD)],
    ['no header', bare(list), served('handshake')],
    ['added revision', modern('tools/list', {}, { claim: NEXT }), served('modern', NEXT)]
  ]
}
