import { once } from 'node:events'
import http from 'node:http'
import http2 from 'node:http2'
import t from 'tap'
import { loggingApp, refused } from '../support/endpoint.js'
import { checkEveryLeg } from '../support/eras.js'
import { messagesIn, open, send, sleep, start as startRequest, until } from '../support/http.js'
import { wire } from '../support/messages.js'
import { KINDS, newProbe, serveLegs } from '../support/servers.js'

/** Like `send`, with all requests on one HTTP/2 session that only the server ends. */
function http2Transport () {
  let session
  return async (url, request) => {
    const { method, headers, body } = wire(request)
    const stream = (session ??= http2.connect(url)).request({ ':method': method, ':path': '/mcp', ...headers }).end(body)
    const [head] = await once(stream, 'response')
    const text = Buffer.concat(await stream.toArray()).toString()
    return { status: head[':status'], headers: head, text, last: messagesIn(text, head['content-type']).at(-1) }
  }
}

// A shutdown that waited for an idle connection would outlast the test's own timeout.
const patient = { keepAliveTimeout: 600_000, http2SessionTimeout: 600_000 }

checkEveryLeg(t, {
  async 'calls in flight finish' (t, start) {
    const { app, url, call, probe } = await start({ app: loggingApp({ ...patient, pluginTimeout: 0 }) })
    const agent = new http.Agent({ keepAlive: true })
    const answers = [false, true].map((progress, id) => send(url, call('wait', {}, { id, progress }), { agent }))
    await until(() => probe.waiting === 2)
    const closed = app.close()
    await sleep(50)
    probe.release()
    for (const answer of answers) t.match((await answer).last.result, { content: [{ text: 'released' }] })
    await closed
  },

  async 'calls that outlast the grace time get an error and are aborted' (t, start) {
    const { app, url, call, probe } = await start({ server: { shutdownGrace: 20 } })
    const json = send(url, call('wait', {}, { id: 1, headers: { accept: '*/*' } }))
    const stream = await open(url, call('wait', {}, { id: 2, progress: true }))
    const unread = startRequest(url, call('flood', { count: 400 }, { id: 3, progress: true }))
    await until(() => probe.waiting === 2 && probe.sent > 0)
    await app.close()
    t.ok(await stream.ended)
    refused(t, await json, 503, -32603, /server shut down/)
    t.match(stream.last, { id: 2, error: { code: -32603, message: /server shut down/ } })
    t.equal(probe.aborted, 2)
    unread.drop()
  },

  async 'a request that is not yet running is turned away' (t, start) {
    let proceed
    const app = loggingApp(patient).addHook('preHandler', async ({ headers }) => {
      if (headers['x-late']) await new Promise((resolve) => { proceed = resolve })
    })
    const { url, call } = await start({ app })
    const answer = send(url, call('add', {}, { headers: { 'x-late': '1' } }), { agent: new http.Agent({ keepAlive: true }) })
    await until(() => proceed)
    const closed = app.close()
    await until(() => !app.server.listening)
    proceed()
    refused(t, await answer, 503, -32603, /did not run this request/)
    await closed
  },

  async 'forceCloseConnections ends a stalled upload, and only after the calls' (t, start) {
    const { app, url, call, probe } = await start({ app: loggingApp({ forceCloseConnections: true }) })
    const stalled = send(url, { headers: { 'content-length': 100 }, body: '{' }).catch((error) => error)
    const answer = send(url, call('wait'))
    await until(() => probe.waiting === 1)
    const closed = app.close()
    await sleep(50)
    probe.release()
    await closed
    t.match([(await answer).text, (await stalled).code], ['released', 'ECONNRESET'])
  },

  async 'HTTP/2: calls, refusals, streams and shutdown' (t, start) {
    const warnings = t.capture(process, 'emitWarning')
    const transport = http2Transport()
    const { app, url, call, probe } = await start({ app: loggingApp({ ...patient, http2: true }), transport, bodyLimit: 1000, allowedHosts: ['127.0.0.1'] })
    t.match((await transport(url, call('add', { a: 1, b: 2 }))).last.result, { content: [{ text: '3' }] })
    refused(t, await transport(url, call('add', { a: 'x'.repeat(1000) })), 413, -32600, /bodyLimit/)
    t.equal((await http2Transport()(url, { method: 'PUT' })).status, 405, 'on a session that no leg ever sees')
    const answer = transport(url, call('wait', {}, { progress: true }))
    await until(() => probe.waiting === 1)
    const closed = app.close()
    await sleep(50)
    probe.release()
    t.match((await answer).text, /notifications\/progress[^]*released/)
    await closed
    t.strictSame(warnings(), [])
  }
})

t.test('a grace time that Fastify would cut short stops the boot', async (t) => {
  for (const create of Object.values(KINDS)) await t.rejects(serveLegs(t, create(newProbe(), { shutdownGrace: 30_000 })), /below Fastify's pluginTimeout \(10000\)/)
})
