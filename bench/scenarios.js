import { handshake, modern, MODERN, VERSION } from '../test/support/messages.js'
import { newToken } from './token.js'

const BARE = 'bare Fastify'
const PLAIN = 'plain route leg'
const TYPED = 'typed legs'
const SDK = 'SDK legs'
const RECIPE = 'SDK recipe'

const sum = /"text":"5"/
const params = (extra) => ({ name: 'add', arguments: { a: 2, b: 3, ...extra } })
const call = modern('tools/call', params())
const { token, jwk } = await newToken()
const everyone = { [BARE]: { kind: 'bare' }, [PLAIN]: { kind: 'plain' }, [TYPED]: { kind: 'typed' }, [RECIPE]: { kind: 'recipe' }, [SDK]: { kind: 'sdk' } }

/** Many small values, which cost a parser more than one long string. */
function padded (bytes) {
  const row = { id: 12345, name: 'Some words of text', tags: ['one', 'two'] }
  return modern('tools/call', params({ rows: Array(Math.round((bytes - JSON.stringify(call.body).length) / (JSON.stringify(row).length + 1))).fill(row) }))
}

/**
 * `ratios` are [ours, against, must reach, aim for]. Two processes with the same code can differ by a few percent
 * for life, so a scenario whose ratios lie near a target runs again in several fresh `processes`.
 */
export const SCENARIOS = [
  {
    name: 'modern call',
    request: call,
    expect: sum,
    processes: 4,
    contenders: { ...everyone, 'typed, async tool': { kind: 'typed', async: true }, 'typed, 500 tools': { kind: 'typed', tools: 500 } },
    ratios: [
      [PLAIN, BARE, 0.9, 1], [TYPED, BARE, 0.9, 1], [TYPED, RECIPE, 8, 12], [SDK, RECIPE, 1, 1.25], [RECIPE, BARE],
      ['typed, async tool', BARE], ['typed, 500 tools', TYPED]
    ]
  },
  {
    // Both get the header, so the ratio is the cost of checking a token and not of receiving it.
    name: 'token seen before',
    request: modern('tools/call', params(), { headers: { authorization: `Bearer ${token}` } }),
    expect: sum,
    processes: 2,
    contenders: { 'no auth': { kind: 'typed' }, OAuth: { kind: 'typed', jwk } },
    ratios: [['OAuth', 'no auth', 0.87]]
  },
  {
    name: 'call hooks',
    request: call,
    expect: sum,
    processes: 4,
    contenders: { 'without hooks': { kind: 'typed' }, 'with two hooks': { kind: 'typed', hooks: true } },
    ratios: [['with two hooks', 'without hooks', 0.95, 1]]
  },
  {
    // A client that follows tasks declares the extension in every request.
    name: 'tasks in memory',
    request: modern('tools/call', params(), { capabilities: { extensions: { 'io.modelcontextprotocol/tasks': {} } } }),
    expect: sum,
    processes: 4,
    contenders: { 'typed call': { kind: 'typed' }, 'beside a task tool': { kind: 'typed', task: 'memory' }, 'tasks/get': { kind: 'typed', task: 'memory', polls: true } },
    ratios: [['beside a task tool', 'typed call', 0.97, 1], ['tasks/get', 'typed call', 1]]
  },
  {
    name: 'tasks on Redis',
    request: call,
    expect: sum,
    needsRedis: true,
    contenders: { 'typed call': { kind: 'typed', task: 'redis' }, 'tasks/get': { kind: 'typed', task: 'redis', polls: true } },
    ratios: [['tasks/get', 'typed call']]
  },
  {
    name: 'resource read',
    request: modern('resources/read', { uri: 'repo://octo/kind_0/5' }),
    expect: sum,
    contenders: { '5 templates': { kind: 'templates', templates: 5 }, '500 templates': { kind: 'templates', templates: 500 } },
    ratios: [['500 templates', '5 templates', 0.5, 1]]
  },
  {
    name: 'another route',
    path: '/health',
    request: { method: 'GET' },
    expect: /healthy/,
    processes: 4,
    contenders: { 'without the plugin': { kind: 'bare' }, 'with the plugin': { kind: 'plain' } },
    ratios: [['with the plugin', 'without the plugin', 0.97, 1]]
  },
  {
    name: 'route tool',
    request: call,
    expect: sum,
    processes: 2,
    contenders: { [RECIPE]: { kind: 'recipe' }, [TYPED]: { kind: 'typed' }, 'route as a tool': { kind: 'routes' } },
    ratios: [['route as a tool', RECIPE, 2.5, 5], ['route as a tool', TYPED]]
  },
  {
    name: 'unmarked route',
    path: '/unmarked',
    request: { method: 'GET' },
    expect: /healthy/,
    processes: 4,
    contenders: { 'without routeTools': { kind: 'routes', withPlugin: false }, 'with routeTools': { kind: 'routes' } },
    ratios: [['with routeTools', 'without routeTools', 0.97, 1]]
  },
  ...[50, 500].map((tools) => ({
    name: `${tools} tools`,
    request: call,
    expect: sum,
    contenders: { [RECIPE]: { kind: 'recipe', tools }, [TYPED]: { kind: 'typed', tools }, [SDK]: { kind: 'sdk', tools } },
    ratios: [tools === 50 ? [TYPED, RECIPE, 8, 20] : [TYPED, RECIPE], [SDK, RECIPE]]
  })),
  ...[[1, 3], [500, 20]].map(([tools, mustIfShared]) => ({
    name: `existing server, ${tools === 1 ? 'one tool' : `${tools} tools`}`,
    request: call,
    expect: sum,
    processes: tools === 1 ? 2 : 1,
    contenders: {
      [RECIPE]: { kind: 'recipe', tools },
      'SDK 2.x': { kind: 'sdk', tools },
      'SDK 1.x': { kind: 'sdk', tools, v1: true },
      'SDK 2.x, shared': { kind: 'sdk', tools, shared: true },
      'SDK 1.x, shared': { kind: 'sdk', tools, v1: true, shared: true }
    },
    ratios: ['SDK 2.x', 'SDK 1.x'].flatMap((name) => [[name, RECIPE, 1, 1.5], [`${name}, shared`, RECIPE, mustIfShared]])
  })),
  {
    name: 'handshake call',
    request: handshake('tools/call', params()),
    expect: sum,
    contenders: { ...everyone, [SDK]: { kind: 'sdk', session: true }, 'SDK legs, no sessions': { kind: 'sdk', sessions: false }, 'typed, session': { kind: 'typed', sessions: {}, session: true } },
    ratios: [[PLAIN, BARE], [TYPED, BARE], ['typed, session', BARE, 0.8, 0.95], [SDK, RECIPE, 2.5, 4], ['SDK legs, no sessions', RECIPE]]
  },
  {
    name: 'refused header',
    request: { ...call, headers: { ...call.headers, [VERSION]: MODERN.replace('2026', '2099') } },
    expect: /-32020/,
    status: 400,
    contenders: { [RECIPE]: { kind: 'recipe' }, [PLAIN]: { kind: 'plain' } },
    ratios: [[PLAIN, RECIPE]]
  },
  {
    name: 'refused JSON',
    request: { ...call, body: '{"jsonrpc":' },
    expect: /not (valid )?JSON/,
    status: 400,
    contenders: { [BARE]: { kind: 'bare' }, [PLAIN]: { kind: 'plain' } },
    ratios: [[PLAIN, BARE]]
  },
  ...Object.entries({ '1 kB': 1e3, '100 kB': 1e5, '1 MB': 1e6 }).map(([size, bytes]) => ({
    name: `${size} body`,
    request: padded(bytes),
    expect: sum,
    contenders: everyone,
    ratios: [[PLAIN, BARE], [TYPED, BARE], [SDK, RECIPE]]
  })),
  {
    name: 'session on Redis',
    request: handshake('tools/call', params()),
    expect: sum,
    needsRedis: true,
    contenders: { 'at its home': { kind: 'sdk', session: true }, relayed: { kind: 'sdk', session: true, relayed: true } },
    ratios: [['relayed', 'at its home', 0.5]]
  }
]
