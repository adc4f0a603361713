import { expect, test } from 'tstyche'
import { stdioServer } from '../plugin/backends/stdio/index.js'
import { type TypedServer, typedServer } from '../plugin/backends/typed/index.js'

const server = typedServer({ name: 'test', version: '1' })
const program = stdioServer({ command: 'node' })

test('a typed server mounts a server of any kind', () => {
  expect(server.mount(program)).type.toBe<TypedServer>()
  expect(server.mount).type.toBeCallableWith(server, { prefix: 'a', tools: ['b'], scopes: ['c'] })
  expect(server.mount).type.not.toBeCallableWith(server.legs)
  expect(server.mount).type.not.toBeCallableWith(program, { tools: 'b' })
  expect(program).type.not.toHaveProperty('mount')
})

test('its functions know what they get', () => {
  server.mount(program, {
    tools: ({ annotations }) => annotations?.readOnlyHint === true,
    visible: ({ request }) => request.headers.host === 'localhost',
    confirm (call) {
      expect(call).type.toBe<{ name: string, arguments: Record<string, unknown> }>()
      return `Run ${call.name}?`
    }
  })
})
