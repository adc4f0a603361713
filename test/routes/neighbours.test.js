import { Readable } from 'node:stream'
import fastifyExpress from '@fastify/express'
import express from 'express'
import onFinished from 'on-finished'
import t from 'tap'
import { listen, send, start, until } from '../support/http.js'
import { modern } from '../support/messages.js'
import { object, routesApp, STRING, tool } from '../support/routes.js'

/** Express takes the prototypes of the raw objects, so these tests call over a socket and not with `inject`. */
async function withExpress (t, declare, middleware) {
  const { app } = await routesApp(t, declare, {
    maxResponseBytes: 100,
    async before (app) {
      await app.register(fastifyExpress)
      if (middleware) app.use('/api', middleware)
    }
  })
  const url = await listen(t, app)
  const request = (name, args) => modern('tools/call', { name, arguments: args })
  return {
    text: async (...args) => (await send(url, request(...args))).last.result.content[0].text,
    begin: (name) => start(url, request(name))
  }
}

for (const [name, middleware] of [['no middleware', undefined], ['middleware', (_request, _response, next) => next()]]) {
  t.test(`beside @fastify/express with ${name}, each kind of answer arrives`, async (t) => {
    const { text } = await withExpress(t, (app) => app
      .post('/api/json', tool('json', { body: object({ a: STRING }) }), ({ body }) => body)
      .get('/api/stream', tool('stream'), () => Readable.from(['a', 'b']))
      .get('/api/raw', tool('raw'), ({ raw }, reply) => { reply.hijack().raw.end(raw.rawHeaders[0]) })
      .get('/api/endless', tool('endless'), () => new Readable({ read () { this.push('x') } })), middleware)
    t.equal(await text('json', { a: '1' }), '{"a":"1"}')
    t.equal(await text('stream'), 'ab')
    t.equal(await text('raw'), 'accept')
    t.match(await text('endless'), 'over the limit')
  })
}

t.test('an Express router reads the body and answers in the route\'s place', async (t) => {
  const router = express.Router().use(express.json()).post('/a', (request, response) => response.json(request.body))
  const { text } = await withExpress(t, (app) => app.post('/api/a', tool('a', { body: object({ a: STRING }) }), () => 'unreached'), router)
  t.equal(await text('a', { a: '1' }), '{"a":"1"}')
})

t.test('whoever waits for the end of a request hears of it, and no earlier', async (t) => {
  let events, release
  const { text, begin } = await withExpress(t, (app) => app
    .addHook('onResponse', async ({ url }) => { if (url !== '/mcp') events.push('onResponse') })
    .addHook('onRequestAbort', async ({ url }) => { if (url !== '/mcp') events.push('onRequestAbort') })
    .get('/api/a', tool('a'), () => new Promise((resolve) => { release = resolve })), (request, response, next) => {
    request.on('close', () => events.push('request'))
    request.socket.on('close', () => events.push('socket'))
    onFinished(request, () => events.push('onFinished'))
    response.on('close', () => events.push('response'))
    next()
  })
  for (const [answer, hook] of [['short', 'onResponse'], ['x'.repeat(101), 'onResponse'], [undefined, 'onRequestAbort']]) {
    events = []
    release = undefined
    const call = answer ? text('a') : begin('a')
    await until(() => release)
    t.strictSame(events, [])
    if (answer) release(answer)
    else call.drop()
    await until(() => events.length === 5)
    t.strictSame(events.sort(), ['onFinished', hook, 'request', 'response', 'socket'])
    if (answer) t.match(await call, answer === 'short' ? 'short' : 'over the limit')
  }
})
