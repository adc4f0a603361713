// Other libraries, such as those that drive a browser, also have an error named ProtocolError.
import { ProtocolError } from '@modelcontextprotocol/server'
import t from 'tap'
import { typedServer } from 'fastify-mcp-era/typed'
import { checkEveryLeg } from '../support/eras.js'
import { send } from '../support/http.js'
import { modern } from '../support/messages.js'
import { serveLegs } from '../support/servers.js'
import { serveTasks } from '../support/tasks.js'

const MASKED = { code: -32603, message: 'Internal error.' }
const foreign = () => Object.assign(new Error('secret'), { name: 'ProtocolError', code: -32000 })

checkEveryLeg(t, {
  async 'a hook or a middleware shows only the SDK\'s own ProtocolError' (t, start) {
    const { url, server, call } = await start()
    server.addHook('preCall', ({ name }) => { if (name === 'hook') throw foreign() })
    server.use(({ name }) => { throw name === 'sdk' ? new ProtocolError(4002, 'Shown') : foreign() })
    const errorOf = async (name) => (await send(url, call(name))).last.error
    t.strictSame([await errorOf('hook'), await errorOf('middleware'), await errorOf('sdk')], [MASKED, MASKED, { code: 4002, message: 'Shown' }])
  }
})

t.test('a handler\'s error stays masked when a middleware passes it on', async (t) => {
  const server = typedServer({ name: 'test', version: '1' }).method('x/relay', {}, () => { throw new ProtocolError(4002, 'secret of an upstream') })
  const { url } = await serveLegs(t, server)
  t.strictSame((await send(url, modern('x/relay'))).last.error, MASKED)
  server.use((_call, next) => next())
  t.strictSame((await send(url, modern('x/relay'))).last.error, MASKED)
})

t.test('a task that fails with such an error does not show it', async (t) => {
  const { begin, reaches } = await serveTasks(t, 'sdk')
  const { id, run } = await begin()
  await run.fail(foreign())
  t.strictSame((await reaches(id, 'failed')).error, MASKED)
})
