/* eslint-disable no-template-curly-in-string */
import { writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import t from 'tap'
import { readConfig } from '../../dist/plugin/cli/config.js'

const path = join(t.testdir({ 'mcp.json': '', '.env': 'A=file\nB="from file"\n' }), 'mcp.json')
function read (content) {
  writeFileSync(path, content)
  return readConfig(path).map(({ name, target }) => [name, JSON.parse(JSON.stringify(target))])
}
const one = (server) => `{\n"mcpServers": {\n"a":\n${server}\n}}`

t.test('a file reads the same however it was saved', async (t) => {
  const servers = '{ "notes": { "command": "npx", "args": ["-y", "größe"] } }'
  for (const content of [
    `{ "mcpServers": ${servers} }`,
    `\uFEFF{\r\n\t"servers": ${servers},\r\n"inputs": []\r\n}\r\n`,
    `// Settings\n{ "editor.tabSize": 2, "mcp": { /* ours */ "servers": ${servers.replace('"]', '",],')}, }, }`,
    `{ "servers": ${servers.replace('"command"', '"type": "stdio", "env": null, "autoApprove": [], "command"')}, "mcpServers": { "off": { "disabled": true }, "no": { "enabled": false } } }`
  ]) t.strictSame(read(content), [['notes', { command: 'npx', args: ['-y', 'größe'], env: {} }]])
})

t.test('variables are filled in once, and numbers stay as they are written', async (t) => {
  Object.assign(process.env, { MCP_TEST_SET: '${userHome}$&', MCP_TEST_EMPTY: '' })
  const args = '["${MCP_TEST_SET}", "${env:MCP_TEST_SET:-x}", "${MCP_TEST_EMPTY}", "${MCP_TEST_EMPTY:-d}", "${MCP_TEST_UNSET:-}", "$HOME", 1.10]'
  const envFile = JSON.stringify(join(path, '../.env'))
  t.strictSame(read(one(`{ "command": "\${userHome}/x", "args": ${args}, "cwd": "\${workspaceFolder}", "envFile": ${envFile}, "env": { "A": true } }`))[0][1], {
    command: `${homedir()}/x`, args: ['${userHome}$&', '${userHome}$&', '', 'd', '', '$HOME', '1.10'], env: { A: 'true', B: 'from file' }, cwd: process.cwd()
  })
  t.strictSame(read(one('{ "command": "x" }'))[0][1].args, [])
  for (const key of ['url', 'serverUrl', 'httpUrl']) {
    t.strictSame(read(one(`{ "${key}": "http://127.0.0.1/mcp", "headers": { "K": "v" } }`))[0][1], { url: 'http://127.0.0.1/mcp', headers: { K: 'v' } })
  }
})

t.test('a mistake is told with its file, line and fix', async (t) => {
  for (const [content, message] of [
    [one('{ "command": "C:\\Tools\\x" }'), ':4: This is not JSON (InvalidEscapeCharacter). Write each backslash twice'],
    [one('{ "command": "x"\n"args": [] }'), ':5: This is not JSON (CommaExpected). Put a comma'],
    [one('{ “command”: "x" }'), ':4: This is not JSON (InvalidSymbol). Names and text need straight'],
    ['', ':1: This is not JSON (ValueExpected). Check the brackets'],
    ['[]', ':1: It has no server that is on'],
    [Buffer.from('\uFEFF{}', 'utf16le'), ': This file cannot be read. Save it as UTF-8.'],
    [one('"npx"'), ':4: This must be an object'],
    [one('{}'), ':4: A server needs either "command" or "url"'],
    [one('{ "command": "x", "url": "y" }'), ':4: A server needs either'],
    [one('{ "type": "sse", "url": "y" }'), ':4: The "sse" transport of 2024 is not supported'],
    [one('{ "command": "x",\n"args": "-y" }'), ':5: This must be a list'],
    [one('{ "command": ["x"] }'), ':4: This must be text'],
    [one('{ "command": "${constructor}" }'), ':4: constructor is not set'],
    [one('{ "command": "${input:key}" }'), ':4: Only an editor can ask for "key"'],
    ['{ "servers": { "a b": { "url": "x" },\n"a.b": { "url": "x" } } }', ':2: Two servers would be named "a_b"']
  ]) t.throws(() => read(content), { message: path + message })
})
