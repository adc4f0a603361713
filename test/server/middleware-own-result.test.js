// What a middleware does to one caller's result must not show in the next caller's.
import t from 'tap'
import { checkEveryLeg } from '../support/eras.js'
import { send } from '../support/http.js'
import { text } from '../support/messages.js'

function markAll (value) {
  if (typeof value !== 'object' || value === null) return
  Object.values(value).forEach(markAll)
  if ('type' in value) value.description = 'for ann alone'
}

checkEveryLeg(t, {
  async 'a change deep in a list, or in a result that a handler keeps, is for one call' (t, start) {
    const { url, server, request, call, probe } = await start()
    const kept = text('the same for all')
    probe.run = () => kept
    server.use(async ({ request }, next) => {
      const result = await next()
      if (request.headers['x-user'] === 'ann') Object.values(result).forEach(markAll)
      return result
    })
    for (const write of [(options) => request('tools/list', {}, options), (options) => call('run', {}, options)]) {
      const as = async (user) => (await send(url, write({ headers: { 'x-user': user } }))).last
      const before = await as('bob')
      t.match(JSON.stringify(await as('ann')), /for ann alone/)
      t.strictSame(await as('bob'), before)
    }
  }
})
