// What callers do. In each action `me` is a client that uses what is its own, while its rivals try to.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { until } from '../support/http.js'
import { eventIds } from '../support/redis.js'
import { accept } from '../support/tasks.js'
import { ERAS, REQUEST_ID, subscribe, updatesOn } from './client.js'
import { ADMINS, CALLERS, EVERYONE, gets, mark, mayKnow, rivalsOf } from './model.js'
import { documentOf, waiting } from './servers.js'

const each = (list, action) => Promise.all(list.map(action))
const answerOf = ({ caller }) => accept({ name: caller.token })
const answersTo = (inputRequests, client) => Object.fromEntries(Object.keys(inputRequests).map((key) => [key, answerOf(client)]))
const ownAnswer = ({ caller }) => `${mark(caller)} heard ${caller.token}`

/** Rivals who have the client's session id, if it has one. */
const thieves = (me, clients) => rivalsOf(me.caller).map((rival) => clients.as(rival, me))
/** The first of them, on a session of its own. */
const neighbour = (me, clients) => clients.connect(rivalsOf(me.caller)[0], me.era)
const allRivals = async (me, clients) => [...thieves(me, clients), await neighbour(me, clients)]

async function startWaiting (me) {
  const key = randomUUID()
  const response = me.start('tools/call', { name: 'wait', arguments: { key } })
  response.catch(() => {})
  return { response, ...await until(() => waiting.get(key)) }
}

async function lists (me) {
  await gets(await me.request('resources/list'), mark(me.caller))
  const tools = await me.request('tools/list')
  await gets(tools, me.caller.level === 'admin' ? 'hidden' : 'whoami')
  await each(['prompts/list', 'resources/templates/list'], (method) => me.request(method))
}

async function calls (me, { clients }) {
  await each([await neighbour(me, clients), me], async (client) => {
    const response = await client.request('tools/call', { name: 'whoami' })
    await gets(response, `working for ${mark(client.caller)}`)
    await gets(response, `done for ${mark(client.caller)}`)
  })
}

async function reads (me) {
  await each(CALLERS, async (whose) => {
    const response = await me.request('resources/read', { uri: documentOf(whose) })
    await gets(response, mayKnow(me.caller, whose) ? mark(whose) : '"error"')
  })
}

async function completes (me) {
  const ref = { type: 'ref/resource', uri: 'doc://{tenant}/{owner}/{level}/{id}' }
  await gets(await me.request('completion/complete', { ref, argument: { name: 'id', value: '' } }), mark(me.caller))
}

/** The same owner's narrow token comes second, to a server or a session that the wide one has opened. */
async function usesAdminEntries (me, { clients }) {
  const requests = ['hidden', 'scoped'].flatMap((name) =>
    [['tools/call', { name }], ['prompts/get', { name }], ['resources/read', { uri: `vault://${name}` }]])
  for (const client of [me, ...thieves(me, clients).filter(({ caller }) => caller.level === 'user').slice(0, 1)]) {
    const responses = await each(requests, (request) => client.request(...request))
    if (mayKnow(client.caller, ADMINS)) await each(responses, (response) => gets(response, mark(ADMINS)))
  }
}

async function subscribes (me, { server }) {
  const id = randomUUID()
  const [ofAcme, ofGlobex, last] = ['acme', 'globex', 'last'].map((name) => documentOf(EVERYONE, `${name}-${id}`))
  const updates = [
    ...CALLERS.map((whose) => ({ uri: documentOf(whose, id), to: { allTenants: true }, isMine: mayKnow(me.caller, whose) })),
    { uri: ofAcme, to: { tenant: 'acme' }, isMine: me.caller.tenant === 'acme' },
    { uri: ofGlobex, to: { tenant: 'globex' }, isMine: me.caller.tenant === 'globex' },
    { uri: last, to: { allTenants: true }, isMine: true }
  ]
  const stream = await subscribe(me, updates.map(({ uri }) => uri))
  for (const { uri, to } of updates) server.notify.resourceUpdated(uri, to)
  await until(() => updatesOn(stream).includes(last))
  assert.deepEqual(updatesOn(stream), updates.filter(({ isMine }) => isMine).map(({ uri }) => uri))
}

async function answersByRetry (me, { clients }) {
  const { inputRequests, requestState } = (await me.request('tools/call', { name: 'ask' })).last.result
  const retry = (client) => client.request('tools/call', { name: 'ask', requestState, inputResponses: answersTo(inputRequests, client) })
  await each(thieves(me, clients), retry)
  await gets(await retry(me), ownAnswer(me))
}

async function answersOnSession (me, { clients }) {
  const response = await me.start('tools/call', { name: 'ask' })
  await gets(response, mark(me.caller))
  const answer = (client) => client.respond(response.messages[0].id, answerOf(client))
  await each(await allRivals(me, clients), answer)
  await answer(me)
  await gets(response, ownAnswer(me))
}

async function cancels (me, { clients }) {
  const cancel = (client) => client.notify('notifications/cancelled', { requestId: REQUEST_ID })
  const first = await startWaiting(me)
  await each(await allRivals(me, clients), cancel)
  first.release()
  await gets(await first.response, mark(me.caller))
  if (me.era === 'modern') return
  const second = await startWaiting(me)
  await cancel(me)
  await until(() => second.signal.aborted)
}

async function resumes (me, { clients }) {
  const { response, release } = await startWaiting(me)
  const stream = await response
  const eventId = await until(() => eventIds(stream)[0])
  stream.drop()
  release()
  await gets(await me.get(eventId), mark(me.caller))
  await each(await allRivals(me, clients), async (rival) => (await rival.get(eventId)).ended)
}

/** A session is its owner's, whatever the token. */
async function keepsSession (me, { clients }) {
  const strangers = thieves(me, clients).filter(({ caller }) => !mayKnow(caller, { ...me.caller, level: 'user' }))
  for (const responses of await each(strangers, (thief) => Promise.all([thief.request('tools/list'), thief.get(), thief.delete()]))) {
    assert.deepEqual(responses.map(({ status }) => status), [404, 404, 404])
  }
  await gets(await me.request('tools/list'), 'whoami')
  assert.equal((await me.delete()).status, 200)
}

async function runsTask (me, { clients }) {
  const { taskId } = (await me.request('tools/call', { name: 'task' })).last.result
  const follow = (client) => client.start('subscriptions/listen', { notifications: { taskIds: [taskId] } })
  const stream = await follow(me)
  await gets(stream, mark(me.caller))
  const { inputRequests } = (await me.request('tasks/get', { taskId })).last.result
  const answer = (client) => client.request('tasks/update', { taskId, inputResponses: answersTo(inputRequests, client) })
  await each(thieves(me, clients), async (thief) => {
    await follow(thief)
    await thief.request('tasks/get', { taskId })
    await answer(thief)
    await thief.request('tasks/cancel', { taskId })
  })
  await answer(me)
  await gets(stream, ownAnswer(me))
}

/** Each action that a server has, in each era that has it. */
export const actionsFor = ({ hasTasks }) => [
  ...[lists, calls, reads, completes, usesAdminEntries, subscribes, cancels].flatMap((action) => ERAS.map((era) => ({ action, era }))),
  ...[answersOnSession, resumes, keepsSession].map((action) => ({ action, era: 'handshake' })),
  ...[answersByRetry, ...hasTasks ? [runsTask] : []].map((action) => ({ action, era: 'modern' }))
]
