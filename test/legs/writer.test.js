// Orders of parts that the legs produce only in a race.
import Fastify from 'fastify'
import t from 'tap'
import { ResponseWriter } from '../../dist/plugin/response/writer.js'
import { inject } from '../support/endpoint.js'
import { messagesIn } from '../support/http.js'
import { rpc } from '../support/messages.js'

async function messagesAfter (body, parts) {
  const app = Fastify().post('/mcp', (_request, reply) => {
    const answer = new ResponseWriter(reply)
    for (const part of parts) answer.put(part)
  })
  const response = await inject(app, { body })
  return messagesIn(response.body, response.headers['content-type'])
}

t.test('responses that were held for JSON go into a stream that opens later', async (t) => {
  const parts = [{ type: 'message', id: 1, json: '1' }, { type: 'message', json: '"note"' }, { type: 'message', id: 2, json: '2' }, { type: 'end' }]
  t.strictSame(await messagesAfter([rpc('a', {}, 1), rpc('a', {}, 2)], parts), [1, 'note', 2])
})

t.test('a whole response ends a stream that is already open', async (t) => {
  t.strictSame(await messagesAfter({}, [{ type: 'message', json: '1' }, { type: 'whole', status: 400, headers: {}, text: '{}' }]), [1])
})
