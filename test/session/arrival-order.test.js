import { once } from 'node:events'
import net from 'node:net'
import t from 'tap'
import { loggingApp } from '../support/endpoint.js'
import { until } from '../support/http.js'
import { rpc, text, wire } from '../support/messages.js'
import { KINDS, newProbe, serveLegs, shakeHands } from '../support/servers.js'

function asBytes (request) {
  const { method, headers, body = '' } = wire(request)
  const lines = Object.entries({ ...headers, host: 'localhost', 'content-length': body.length }).map((field) => field.join(': '))
  return [`${method} /mcp HTTP/1.1`, ...lines, '', body].join('\r\n')
}

/** A connection that the server has accepted and is reading. */
async function connect (t, url, headers) {
  const socket = net.connect(new URL(url).port, '127.0.0.1').setEncoding('utf8').setNoDelay()
  t.teardown(() => socket.destroy())
  socket.write(asBytes({ headers: { ...headers, accept: 'application/json' }, body: rpc('ping') }))
  await once(socket, 'data')
  const connection = { text: '', send: (request) => socket.write(asBytes(request)) }
  socket.on('data', (chunk) => { connection.text += chunk })
  return connection
}

for (const kind of ['sdk', 'typed, sessions']) {
  for (const size of [0, 5000]) {
    t.test(`${kind}: a DELETE does not overtake a call of ${size} bytes that a busy server finds ahead of it`, async (t) => {
      const probe = { ...newProbe(), run: () => text('served') }
      const { url } = await serveLegs(t, KINDS[kind](probe), { app: loggingApp() })
      const headers = await shakeHands(url)
      const [first, second] = [await connect(t, url, headers), await connect(t, url, headers)]
      // The server shares this event loop, so both are in its sockets before it reads either.
      first.send({ headers, body: rpc('tools/call', { name: 'run', arguments: { padding: 'x'.repeat(size) } }) })
      second.send({ method: 'DELETE', headers: { ...headers, 'content-type': undefined } })
      await until(() => first.text.includes('jsonrpc') && second.text)
      t.match([first.text, second.text], [/^HTTP\/1.1 200[^]*"served"/, /^HTTP\/1.1 200/])
    })
  }
}
