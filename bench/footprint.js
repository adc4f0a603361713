// What a server costs apart from its calls: the time to boot, and the memory for sessions and streams.
import assert from 'node:assert'
import { open, sleep } from '../test/support/http.js'
import { handshake, modern } from '../test/support/messages.js'
import { startChild } from './child.js'
import { beginSession, checkAnswer, withHeaders } from './client.js'
import { MCP_LITE, params, RECIPE, SDK, sum, TYPED } from './scenarios.js'
import { quantile } from './statistics.js'

const BOOTS = 5
/** A quarter of each count is left out, since the first ones also pay for compiled code and lazy tables. */
const [SESSIONS, STREAMS] = [4000, 800]
const AT_ONCE = 200
/** Code that V8 drops between two readings would count against the growth. */
const FOR_MEMORY = ['--expose-gc', '--no-flush-bytecode']
/** For the server to see the last sockets close, each of which holds more than a session. */
const SETTLE_MS = 500

const SERVERS = {
  [TYPED]: { kind: 'typed', sessions: {}, session: true, listens: true, mostSessionBytes: 2000 },
  [SDK]: { kind: 'sdk', session: true, listens: true },
  [RECIPE]: { kind: 'recipe', listens: true },
  tmcp: { peer: 'tmcp', session: true, listens: true },
  'mcp-lite': { ...MCP_LITE, sessions: true, session: true },
  fastmcp: { peer: 'fastmcp', session: true }
}

export const FOOTPRINT = { name: 'boot and memory' }

async function withServer (options, execArgv, use) {
  const server = await startChild('server.js', options, execArgv)
  try {
    return await use(`${server.origin}/mcp`, server)
  } finally {
    await server.stop()
  }
}

/** From the start of the process to the answer to its first call, in the newest era that it serves. */
function bootTime (options) {
  const began = performance.now()
  return withServer({ ...options, tools: 500 }, [], async (url) => {
    const request = options.listens
      ? modern('tools/call', params())
      : withHeaders(handshake('tools/call', params()), await beginSession(url, options.revision))
    await checkAnswer(url, request, { expect: sum })
    return performance.now() - began
  })
}

/** Returns the bytes that the server holds for each thing that `make` leaves there. */
async function bytesForEach (server, count, make) {
  const makeRange = async (from, to) => {
    for (let at = from; at < to; at += AT_ONCE) await Promise.all(Array.from({ length: AT_ONCE }, (_, index) => make(at + index)))
    await sleep(SETTLE_MS)
    return (await server.ask()).held
  }
  const before = await makeRange(0, count / 4)
  return (await makeRange(count / 4, count) - before) / (count * 3 / 4)
}

async function bytesForStream (url, server, requestAt) {
  const streams = []
  let ended = 0
  try {
    const bytes = await bytesForEach(server, STREAMS, async (index) => {
      const stream = await open(url, requestAt(index))
      streams.push(stream)
      stream.ended.then(() => ended++)
      assert.match(`${stream.status} ${stream.headers['content-type']}`, /^200 text\/event-stream/)
    })
    assert.equal(ended, 0, 'The server ended streams that should stay open.')
    return bytes
  } finally {
    for (const { drop } of streams) drop()
  }
}

function sessionBytes (options) {
  return withServer(options, FOR_MEMORY, async (url, server) => {
    const sessions = []
    const session = await bytesForEach(server, SESSIONS, async (index) => { sessions[index] = await beginSession(url, options.revision) })
    // The oldest session still works, so none has made room for another.
    await checkAnswer(url, withHeaders(handshake('tools/call', params()), sessions[0]), { expect: sum })
    return { session, getStream: await bytesForStream(url, server, (index) => ({ method: 'GET', headers: sessions[index] })) }
  })
}

function listenBytes (options) {
  const listen = (id) => modern('subscriptions/listen', { notifications: { toolsListChanged: true } }, { id })
  return withServer(options, FOR_MEMORY, (url, server) => bytesForStream(url, server, listen))
}

/** Returns a row for each server. A figure is missing where the server lacks the feature. */
export async function measureFootprint () {
  const rows = Object.entries(SERVERS).map(([name, options]) => ({ name, options, boots: [] }))
  for (let round = 0; round < BOOTS; round++) {
    for (const { options, boots } of rows) boots.push(await bootTime(options))
    process.stderr.write('#')
  }
  for (const row of rows) {
    row.boot = quantile(row.boots, 0.5)
    if (row.options.session) Object.assign(row, await sessionBytes(row.options))
    if (row.options.listens) row.listenStream = await listenBytes(row.options)
    process.stderr.write('.')
  }
  return rows
}
