import { McpServer as OldServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { completable as oldCompletable } from '@modelcontextprotocol/sdk/server/completable.js'
import { CallToolRequestSchema, McpError } from '@modelcontextprotocol/sdk/types.js'
import { completable, McpServer, ProtocolError } from '@modelcontextprotocol/server'
import t from 'tap'
import { z } from 'zod'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { send } from '../support/http.js'
import { handshake, text } from '../support/messages.js'
import { serveLegs, shakeHands } from '../support/servers.js'

/** Runs tools as releases of 1.x did before they had `executeToolHandler`. */
class EarlyServer extends OldServer {
  executeToolHandler = undefined
  createToolError = undefined

  registerTool (name, config, callback) {
    const tool = Object.assign(super.registerTool(name, config, callback), { callback })
    this.server.setRequestHandler(CallToolRequestSchema, async ({ params }, extra) => {
      try {
        return await this._registeredTools[params.name].callback(extra)
      } catch (error) {
        return { ...text(error.message), isError: true }
      }
    })
    return tool
  }
}

const LINES = {
  '2.x': [McpServer, ProtocolError, completable],
  '1.x': [OldServer, McpError, oldCompletable],
  'early 1.x': [EarlyServer, McpError, oldCompletable]
}
const REQUESTS = [
  ['tools/call', { name: 'fail' }],
  ['prompts/get', { name: 'fail', arguments: { a: '' } }],
  ['resources/read', { uri: 'test://fail' }],
  ['completion/complete', { ref: { type: 'ref/prompt', name: 'fail' }, argument: { name: 'a', value: '' } }]
]
const errorWith = (fields) => Object.assign(new Error('secret'), fields)

for (const [line, [Server, Deliberate, complete]] of Object.entries(LINES)) {
  for (const exposeErrors of [false, true]) {
    t.test(`SDK ${line}, exposeErrors: ${exposeErrors}`, async (t) => {
      let thrown, seen
      const fail = () => { throw thrown }
      const server = sdkServer(() => {
        const mcp = new Server({ name: 'a', version: '1' })
        mcp.registerTool('fail', {}, fail)
        mcp.registerTool('decline', {}, () => ({ ...text('No.'), isError: true }))
        mcp.registerPrompt('fail', { argsSchema: { a: complete(z.string(), fail) } }, fail)
        mcp.registerResource('fail', 'test://fail', {}, fail)
        return mcp
      }, { exposeErrors })
      server.addHook('onCallEnd', ({ error }) => { seen = error })
      const { app, url } = await serveLegs(t, server)
      const headers = await shakeHands(url)
      const ask = (method, params) => send(url, handshake(method, params, { headers }))

      for (const request of REQUESTS) {
        for (const [error, isPublic] of [
          [errorWith({}), exposeErrors],
          [errorWith({ code: 11000 }), exposeErrors],
          [errorWith({ code: -32000, name: 'ProtocolError' }), exposeErrors],
          [errorWith({ expose: true }), true]
        ]) {
          thrown = error
          const answer = await ask(...request)
          t.strictSame([answer.text.includes('secret'), answer.text.includes('Internal error.')], [isPublic, !isPublic], request[0])
          t.equal(seen, error, 'the hook gets the real error')
          t.strictSame(app.lines.splice(0).filter(({ level }) => level === 50).map(({ err }) => err.message), ['secret'])
        }
        thrown = new Deliberate(4001, 'Not yours')
        t.match((await ask(...request)).text, /Not yours/)
      }
      t.strictSame((await ask('tools/call', { name: 'decline' })).last.result, { ...text('No.'), isError: true })
      t.notMatch((await ask('tools/call', { name: 'absent' })).text, /Internal error/)
    })
  }
}
