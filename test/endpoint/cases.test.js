import Fastify from 'fastify'
import t from 'tap'
import { endpoint } from '../support/endpoint.js'
import { listen, send } from '../support/http.js'
import { CASES, ENDPOINTS } from './cases.js'

for (const [name, options] of Object.entries(ENDPOINTS)) {
  t.test(name, async (t) => {
    const app = Fastify().addHook('onSend', async (request, reply) => { reply.header('x-reason', String(request.mcpRefusal)) })
    const url = await listen(t, await endpoint(options, app))
    for (const [title, request, expected] of CASES[name]) {
      const { status, headers, last } = await send(url, request)
      if (expected.leg) {
        t.strictSame([status, last.leg, last.era, last.version, headers['x-reason']], [200, expected.leg, expected.leg, expected.version, 'null'], title)
      } else {
        const answer = { reason: headers['x-reason'], status, code: last.error?.code, id: last.id, data: last.error?.data }
        t.strictSame(answer, { data: undefined, ...expected }, title)
      }
    }
  })
}
