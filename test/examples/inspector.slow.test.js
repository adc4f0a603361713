import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import t from 'tap'
import { needs, serve } from '../support/process.js'

const options = parseInt(process.versions.node) < 22 ? { skip: 'the MCP Inspector needs Node 22' } : needs('mcp-inspector')

t.test('the official Inspector\'s command line calls the quick start in both eras', options, async (t) => {
  const { url } = await serve(t, 'examples/quick-start.js')
  const env = { ...process.env, HOME: t.testdir() }
  for (const era of ['legacy', 'modern']) {
    const inspect = async (...args) => JSON.parse((await promisify(execFile)('env', ['-u', 'NODE_OPTIONS', 'mcp-inspector', '--cli', url, '--protocol-era', era, '--method', ...args], { env })).stdout)
    t.equal((await inspect('tools/list')).tools[0].name, 'add')
    t.strictSame((await inspect('tools/call', '--tool-name', 'add', '--tool-arg', 'a=2', 'b=3')).content, [{ type: 'text', text: '5' }])
  }
})
