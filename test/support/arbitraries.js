import fc from 'fast-check'
import { CAPABILITIES, CLAIM, HANDSHAKES, MODERN, VERSION } from './messages.js'

/** `FUZZ_SEED` and `FUZZ_FACTOR` turn the quick seeded run into another or a longer one. */
export const runs = (count) => ({ seed: Number(process.env.FUZZ_SEED ?? 20260728), numRuns: count * Number(process.env.FUZZ_FACTOR ?? 1) })

const mostly = (usual, ...others) => fc.oneof({ arbitrary: fc.constant(usual), weight: 4 }, fc.constantFrom(...others))
const revision = fc.oneof(fc.constant(MODERN), fc.constantFrom(...HANDSHAKES, '2099-01-01'))

const message = fc.record({
  jsonrpc: mostly('2.0', '1.0', undefined),
  id: mostly(7, 0, '', 'a', null, undefined, 1.5, {}),
  method: mostly('tools/list', 'initialize', 'tools/call', 3, undefined),
  params: fc.oneof(fc.constantFrom(undefined, null, [], { _meta: 1 }), {
    weight: 3,
    arbitrary: fc.record({
      _meta: fc.record({
        [CLAIM]: fc.oneof({ arbitrary: revision, weight: 4 }, fc.constantFrom(undefined, null, '', 4)),
        [CAPABILITIES]: mostly({}, undefined, [])
      })
    })
  })
})

export const anyRequest = fc.record({
  method: mostly('POST', 'GET', 'DELETE', 'PUT'),
  headers: fc.record({
    [VERSION]: fc.oneof({ arbitrary: revision, weight: 3 }, fc.constantFrom(undefined, '', `${MODERN}, ${MODERN}`, `${MODERN}, 2025-11-25`)),
    'mcp-method': mostly('tools/list', 'initialize', undefined),
    host: fc.constantFrom('a.example', 'b.example'),
    'x-tenant': fc.constantFrom('one', 'two')
  }),
  body: fc.oneof(
    { arbitrary: message.map((value) => JSON.stringify(value)), weight: 6 },
    fc.array(fc.oneof(message, fc.integer()), { maxLength: 3 }).map((value) => JSON.stringify(value)),
    fc.oneof(fc.json({ maxDepth: 2 }), fc.string())
  )
})
