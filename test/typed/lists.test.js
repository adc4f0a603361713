import fc from 'fast-check'
import t from 'tap'
import { newServer, serve } from '../support/catalog.js'
import { endpoint, inject, refused } from '../support/endpoint.js'
import { handshake, modern } from '../support/messages.js'

const ok = () => 'ok'
const LISTS = { 'tools/list': 'tools', 'prompts/list': 'prompts', 'resources/list': 'resources', 'resources/templates/list': 'resourceTemplates' }

function fill (server, names, definitionOf = () => ({})) {
  for (const name of names) {
    const definition = definitionOf(name)
    server.tool(name, definition, ok).prompt(name, definition, ok)
      .resource(`a://${name}`, { name, ...definition }, ok).resource(`a://${name}/{id}`, { name, ...definition }, ok)
  }
  return server
}

t.test('pages go on at an instance that has its entries in another order', async (t) => {
  const instances = await Promise.all(['dbeac', 'abcde'].map((names) => serve(t, fill(newServer({ pageSize: 2, cacheScope: 'public' }), names))))
  for (const era of [modern, handshake]) {
    for (const [method, field] of Object.entries(LISTS)) {
      const pages = []
      let cursor
      do {
        const result = await instances[pages.length % 2].result(era(method, { cursor }))
        pages.push(result[field].map(({ name }) => name).join(''))
        t.strictSame(result.cacheScope, era === modern ? 'public' : undefined)
        cursor = result.nextCursor
      } while (cursor)
      t.strictSame(pages, ['ab', 'cd', 'e'])
    }
  }
  const [ask] = instances
  const { nextCursor } = await ask.result(modern('tools/list'))
  for (const cursor of ['', 1, {}, `${nextCursor}=`, nextCursor.slice(0, -2), 'W'.repeat(1e6), (await ask.result(modern('prompts/list'))).nextCursor]) {
    refused(t, await ask(modern('tools/list', { cursor })), 200, -32602, 'params/cursor is not a known cursor')
  }
})

t.test('pages are full of what the caller may see, and are private', async (t) => {
  let asked = 0
  const visible = async ({ request }) => { asked++; return request.headers.role === 'admin' }
  const ask = await serve(t, fill(newServer({ pageSize: 2, cacheScope: 'public' }), 'abcdefghij', (name) => 'aefg'.includes(name) ? {} : { visible }))
  for (const [method, field] of Object.entries(LISTS)) {
    asked = 0
    const first = await ask.result(modern(method))
    t.strictSame(asked, 1)
    const second = await ask.result(modern(method, { cursor: first.nextCursor }))
    const admin = await ask.result(modern(method, {}, { headers: { role: 'admin' } }))
    t.strictSame([first, second, admin].map((page) => [page[field].map(({ name }) => name).join(''), page.cacheScope, 'nextCursor' in page]), [
      ['ae', 'private', true], ['fg', 'private', false], ['ab', 'private', true]
    ])
  }
})

t.test('a bad cursor runs no list, and a hidden template lists nothing', async (t) => {
  let runs = 0
  const list = () => [{ uri: `a://${runs++}` }]
  const server = newServer({ pageSize: 1, cacheScope: 'public' }).resource('a://{id}', { list }, ok).resource('b://{id}', { list, visible: () => false }, ok)
  const ask = await serve(t, server)
  refused(t, await ask(modern('resources/list', { cursor: 'a' })), 200, -32602, 'params/cursor')
  const { resources, cacheScope } = await ask.result(modern('resources/list'))
  t.strictSame([resources, cacheScope, runs], [[{ uri: 'a://0', name: 'a://0' }], 'private', 1])
  server.removeResource('a://{id}')
  t.strictSame((await ask.result(modern('resources/list'))).resources, [])
})

t.test('a list is serialized once for each era, until it changes', async (t) => {
  let count = 0
  const server = newServer().tool('a', { _meta: { toJSON: () => ({ count: ++count }) } }, ok)
  const ask = await serve(t, server)
  const counts = []
  const list = async (era) => counts.push((await ask.result(era('tools/list'))).tools[0]._meta.count)
  for (const era of [modern, handshake, modern, handshake]) await list(era)
  server.tool('b', {}, ok)
  await list(modern)
  t.strictSame(counts, [1, 2, 1, 2, 3])
})

t.test('a change is announced once the server runs, and an emptied list is still served', async (t) => {
  const server = newServer()
  const announced = t.capture(server.notify, 'toolsChanged', () => {})
  const others = ['promptsChanged', 'resourcesChanged'].map((name) => t.capture(server.notify, name, () => {}))
  const counts = () => [announced, ...others].map((calls) => calls().length)
  const ask = await serve(t, fill(server, 'a'))
  t.strictSame(counts(), [0, 0, 0])
  fill(server, 'b')
  t.strictSame(counts(), [1, 1, 2])
  const remove = (name) => [server.removeTool(name), server.removePrompt(name), server.removeResource(`a://${name}`), server.removeResource(`a://${name}/{id}`)]
  t.strictSame([...new Set([...remove('a'), ...remove('b')])], [true])
  t.strictSame([...new Set(remove('a'))], [false])
  t.strictSame(counts(), [2, 2, 4])
  for (const [method, field] of Object.entries(LISTS)) t.strictSame(await ask.result(handshake(method)), { [field]: [] })
  refused(t, await ask(modern('tools/call', { name: 'a' })), 200, -32602, 'Unknown tool')
})

t.test('whatever changes between pages, each lasting entry is listed exactly once', async (t) => {
  const name = fc.string({ unit: fc.constantFrom('a', 'B', ',', '"', '\\', 'é', '\ud83d', '😀'), minLength: 1, maxLength: 3 })
  const changes = fc.array(fc.array(name, { maxLength: 3 }))
  await fc.assert(fc.asyncProperty(fc.uniqueArray(name, { minLength: 1, maxLength: 25, size: 'max' }), fc.integer({ min: 1, max: 4 }), changes, fc.boolean(), async (names, pageSize, changes, hides) => {
    const server = newServer({ pageSize })
    const isShown = (name) => !hides || !name.includes('a')
    const add = (name) => server.prompt(name, isShown(name) ? {} : { visible: () => false }, ok)
    names.forEach(add)
    const app = await endpoint(server.legs)
    const lasting = new Set(names.filter(isShown))
    const listed = []
    let cursor
    let page = 0
    do {
      const { result } = (await inject(app, handshake('prompts/list', { cursor }))).json()
      cursor = result.nextCursor
      if (cursor ? result.prompts.length !== pageSize : result.prompts.length > pageSize) return false
      listed.push(...result.prompts.map(({ name }) => name))
      for (const name of changes[page++] ?? []) {
        lasting.delete(name)
        if (!server.removePrompt(name)) add(name)
      }
    } while (cursor)
    await app.close()
    return new Set(listed).size === listed.length && listed.every(isShown) && [...lasting].every((name) => listed.includes(name))
  }), { seed: 12, numRuns: 60 })
  t.pass()
})
