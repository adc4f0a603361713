// Release 0.1 beside this one. release-0.1.json holds what two instances of 0.1 wrote to Redis: a
// record, a lease, an event id, and conversations between a session's `home` and the `receiver`
// that has the client. Such instances are still running somewhere, so the samples never change.
import { readFileSync } from 'node:fs'
import t from 'tap'
import { open, send, until } from '../support/http.js'
import { LATEST_HANDSHAKE, rpc, VERSION } from '../support/messages.js'
import { needs } from '../support/process.js'
import {
  about, callTool, eventIds, keyOf, resume, startInstances, startRedis, subscribe
} from '../support/redis.js'
import { shakeHands } from '../support/servers.js'

const redisNeeded = needs('redis-server')
const samples = JSON.parse(readFileSync(new URL('release-0.1.json', import.meta.url), 'utf8'))
const { conversations } = samples
const PEER = samples.record.home
const EVENTS = 'mcp:/mcp:db0:events'
const SAMPLE_SESSION = { [VERSION]: LATEST_HANDSHAKE, 'mcp-session-id': samples.session }
const inboxOf = (instance) => `mcp:/mcp:db0:inbox:${instance}`

/** One instance of this release, and a scripted peer that looks like one of 0.1 to it. */
async function startWithPeer (t) {
  const redis = await startRedis(t)
  const [instance] = await startInstances(t, redis, 1, { timeout: 5000, shutdownGrace: 1 })
  const id = (await redis.client.keys('*:lease:*'))[0].split(':').at(-1)
  await redis.client.set(`mcp:/mcp:lease:${PEER}`, samples.lease)
  const heard = await subscribe(t, redis, inboxOf(PEER), EVENTS)
  const taken = new Set()
  const peer = {
    heard,
    send: (message) => redis.client.publish(
      message.type === 'event' ? EVENTS : inboxOf(id),
      JSON.stringify({ ...samples.envelope, from: PEER, letters: [message] })
    ),
    /** The instance's next message among those that `matches` takes. */
    async next (matches) {
      const message = await until(() => heard.payloads
        .flatMap(({ from, letters }) => from === id ? letters : [])
        .find((message) => !taken.has(message) && matches(message)))
      taken.add(message)
      return message
    }
  }
  return { ...instance, id, redis, peer }
}

async function startWithPeerAsHome (t) {
  const cluster = await startWithPeer(t)
  await cluster.redis.client.hset(keyOf(SAMPLE_SESSION), samples.record)
  return cluster
}

/** Begins a session with the same state as the sample record. */
async function beginSession (url) {
  const headers = await shakeHands(url, { capabilities: { elicitation: {} } })
  await send(url, { headers, body: rpc('resources/subscribe', { uri: 'test://a' }) })
  await send(url, { headers, body: rpc('logging/setLevel', { level: 'error' }) })
  return headers
}

function inSession (message, headers) {
  return JSON.parse(JSON.stringify(message).replaceAll(samples.session, headers['mcp-session-id']))
}

/** Evens out what makes no difference to 0.1: the order of keys in JSON, and an absent flag. */
function comparable (message) {
  if (message.part?.type !== 'message') return message
  const { json, cancelled = false } = message.part
  return { ...message, part: { ...message.part, json: JSON.parse(json), cancelled } }
}

async function expectEvent (t, { server, peer }, message) {
  if (message.event.kind === 'resource_updated') server.notify.resourceUpdated(message.event.uri)
  else server.notify.toolsChanged()
  t.strictSame(await peer.next(({ type }) => type === 'event'), message)
}

for (const name of ['call', 'notification', 'elicitation', 'cancellation', 'stream', 'delete']) {
  t.test(`0.1 relays to this release: ${name}`, redisNeeded, async (t) => {
    const cluster = await startWithPeer(t)
    const { url, peer, id } = cluster
    const headers = await beginSession(url)
    for (const { from, message } of conversations[name]) {
      // For a response that has only an `end` frame, 0.1 sends the same 202.
      if (message.part?.status === 202) continue
      if (from === 'receiver') {
        await peer.send(inSession(message, headers))
      } else if (message.type === 'event') {
        await expectEvent(t, cluster, message)
      } else {
        const ours = await peer.next(({ relay }) => relay === message.relay)
        t.strictSame(comparable(ours), comparable(message))
      }
    }
    const { letters, ...envelope } = peer.heard.payloads[0]
    t.strictSame(envelope, { ...samples.envelope, from: id })
  })
}

/** Makes each sample request of the instance, and returns the responses by the sample's number. */
async function playHome (t, cluster, conversation) {
  const { url, peer } = cluster
  const responses = new Map()
  const ourNumbers = new Map()
  for (const { from, message } of conversation) {
    if (from === 'home') {
      await peer.send({ ...message, relay: ourNumbers.get(message.relay) })
    } else if (message.type === 'event') {
      await expectEvent(t, cluster, message)
    } else if (message.type === 'drop') {
      const stream = await responses.get(message.relay)
      await until(() => stream.messages.length === framesOf(conversation, message.relay).length)
      stream.drop()
      const ours = await peer.next(({ type }) => type === 'drop')
      t.strictSame(ours, { ...message, relay: ourNumbers.get(message.relay) })
    } else {
      const { method, headers, body } = message.exchange
      responses.set(message.relay, open(url, { method, headers, body }))
      const ours = await peer.next(({ type }) => type === 'request')
      ourNumbers.set(message.relay, ours.relay)
      const exchange = { ...message.exchange, isResumable: true }
      t.strictSame(ours, { ...message, relay: ours.relay, epoch: '0/2', exchange })
    }
  }
  return responses
}

/** The `message` frames of one relay that its client should see. */
function framesOf (conversation, relay) {
  return conversation
    .filter(({ message }) => message.relay === relay && message.part?.type === 'message')
    .map(({ message }) => message.part)
    .filter(({ cancelled }) => !cancelled)
}

for (const name of ['call', 'notification', 'refusal', 'elicitation', 'cancellation', 'stream', 'delete']) {
  t.test(`this release relays to 0.1: ${name}`, redisNeeded, async (t) => {
    const conversation = conversations[name]
    for (const [relay, opened] of await playHome(t, await startWithPeerAsHome(t), conversation)) {
      const response = await opened
      await response.ended
      const { part } = conversation.find(({ message }) => message.relay === relay && message.part).message
      if (part.type === 'whole') {
        t.strictSame([response.status, response.text], [part.status, part.text])
      } else {
        const messages = framesOf(conversation, relay).map(({ json }) => JSON.parse(json))
        t.strictSame([response.status, response.messages], [200, messages])
      }
    }
  })
}

t.test('a home of either release interrupts a call in the same way', redisNeeded, async (t) => {
  const conversation = conversations.shutdown
  const [request, last] = [conversation[0].message, conversation.at(-1).message]
  const cluster = await startWithPeerAsHome(t)
  const call = await (await playHome(t, cluster, conversation)).get(request.relay)
  await call.ended
  t.strictSame(call.last, { ...last.part.refusal.body, id: request.exchange.body.id })

  const { url, peer, app } = cluster
  await peer.send(inSession(request, await beginSession(url)))
  await peer.next(({ part }) => part?.type === 'message')
  await app.close()
  t.strictSame(await peer.next(({ part }) => part?.type === 'refusal'), last)
})

t.test('either release says that a session has moved in the same way', redisNeeded, async (t) => {
  const [request, moved] = conversations.moved.map(({ message }) => message)
  const { url, peer, redis, id } = await startWithPeerAsHome(t)
  await peer.send(request)
  t.strictSame(await peer.next(({ relay }) => relay === request.relay), moved)

  const response = send(url, { headers: SAMPLE_SESSION, body: request.exchange.body })
  const { relay } = await peer.next(({ type }) => type === 'request')
  await redis.client.hset(keyOf(SAMPLE_SESSION), 'home', '')
  await peer.send({ ...moved, relay })
  t.strictSame((await response).last.result, {})
  t.equal(await redis.client.hget(keyOf(SAMPLE_SESSION), 'home'), id)
})

t.test('each release can take over the other\'s records', redisNeeded, async (t) => {
  const { url, redis, id, name } = await startWithPeerAsHome(t)
  const written = await redis.client.hgetall(keyOf(await beginSession(url)))
  t.strictSame(written, { ...samples.record, home: id })

  await redis.client.del(`mcp:/mcp:lease:${PEER}`)
  t.equal((await about(url, SAMPLE_SESSION)).home, name)
  const { messages } = await send(url, { headers: SAMPLE_SESSION, body: callTool('log') })
  t.strictSame(messages.map(({ params }) => params?.level), ['error', undefined])
  t.strictSame(await redis.client.hgetall(keyOf(SAMPLE_SESSION)), written)
})

t.test('the lease holds the epoch of our requests, which 0.1 compares with it', redisNeeded, async (t) => {
  const { redis, id } = await startWithPeer(t)
  t.equal(await redis.client.get(`mcp:/mcp:lease:${id}`), '0/2')
})

t.test('each release reads the unanswered calls from the other\'s event ids', redisNeeded, async (t) => {
  const cluster = await startWithPeerAsHome(t)
  const { url, peer } = cluster
  const pendingIn = (eventId) => {
    const [kind, ids] = eventId.split('.')
    return [kind, JSON.parse(Buffer.from(ids, 'base64url'))]
  }
  const ownSession = await beginSession(url)
  for (const headers of [SAMPLE_SESSION, ownSession]) {
    const resumed = await resume(url, headers, samples.eventId)
    await resumed.ended
    t.strictSame(resumed.messages.map(({ id, error }) => [id, error.code]), [[43, -32603]])
  }
  t.strictSame(peer.heard.messages, [], '0.1 is not asked, as it would open a new GET stream')

  const [relayed] = (await playHome(t, cluster, conversations.call)).values()
  const local = open(url, { headers: ownSession, body: rpc('ping', {}, 1) })
  for (const call of [await relayed, await local]) {
    await call.ended
    t.strictSame(eventIds(call).map(pendingIn), [['pending', [1]], ['pending', []]])
  }
})

t.test('closeSSE() sends 0.1 no frame that it does not know', redisNeeded, async (t) => {
  const { url, peer } = await startWithPeer(t)
  const request = inSession(conversations.call[0].message, await beginSession(url))
  await peer.send({ ...request, exchange: { ...request.exchange, body: callTool('pause') } })
  await peer.next(({ part }) => part?.type === 'end')
  const types = peer.heard.messages.map(({ part }) => part?.type).filter(Boolean)
  t.strictSame(types, ['open', 'message', 'message', 'message', 'end'])
})
