// A program of the handshake era whose tools misbehave. Its first argument may name a fault at start.
const { spawn } = require('node:child_process')
const fs = require('node:fs')

const [, , mode] = process.argv
const { STARTS, BROKEN } = process.env
const print = (text) => process.stdout.write(text)
const send = (message) => print(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
const text = (value) => ({ content: [{ type: 'text', text: String(value) }] })
const stayAlive = () => setTimeout(() => {}, 60_000)
const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000)
const large = () => 'x'.repeat(50e6)
const held = []

if (STARTS) fs.appendFileSync(STARTS, `${process.pid}\n`)
if (BROKEN && fs.existsSync(BROKEN)) {
  console.error('cannot reach the database')
  process.exit(3)
}
if (mode === 'banner') print('Welcome!\r\n\n{"level":30}\n42\n\uFEFF')
if (mode === 'deaf') block()

const tools = {
  pid: () => process.pid,
  echo: ({ value }) => value,
  launch: () => JSON.stringify({ args: process.argv.slice(2), env: process.env, cwd: process.cwd() }),
  hold: (args, id) => { held.push(id); console.error(`holding in ${process.pid}`) },
  release: () => { for (const id of held.splice(0)) send({ id, result: text('released') }); return 'done' },
  exit: () => { process.stderr.write('first\nout of luck'); process.exit(7) },
  hang: block,
  query: (args, id) => { send({ id, error: { code: -32603, message: 'relation "user" does not exist', data: { at: 15 } } }) },
  raw: ({ line }, id) => { print(`${line.replace('ID', id)}\n`) },
  idFirst: (args, id) => { print(`{"jsonrpc": "2.0", "id": ${id}, "result": ${JSON.stringify(text(large()))}}\n`) },
  idLast: (args, id) => { print(`${JSON.stringify({ result: text(large()), jsonrpc: '2.0', id })}\n`) },
  noise: () => { print(`${large()}\n`) },
  escapes: () => `${'\n'.repeat(15e6)}1234567890123456`,
  deep: (args, id) => { print(`{"jsonrpc":"2.0","id":${id},"result":{"content":[],"a":${'['.repeat(1e5)}${']'.repeat(1e5)}}}\n`) },
  sized: ({ size }) => 'é'.repeat(size),
  chatter: () => { console.error(`${'y'.repeat(1e5)}\n${'line\n'.repeat(1000)}`); print('noise\n'.repeat(1000)); return 'done' },
  closeStdin: () => { stayAlive(); isReading = false; fs.closeSync(0); return process.pid },
  closeStdout: () => { stayAlive(); fs.closeSync(1) },
  linger: () => { stayAlive(); process.on('SIGTERM', () => { console.error('got SIGTERM'); print('bye\n') }); return process.pid },
  /** Starts a child that holds our pipes. */
  child: ({ script }) => spawn('sh', ['-c', `${script ?? ''} exec sleep 60`], { stdio: ['ignore', 1, 2] }).pid
}

function answer ({ id, method, params }) {
  if (id === undefined) return
  if (method === 'initialize') {
    return send({ id, result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'faulty', version: '1' } } })
  }
  if (method === 'ping') return send({ id, result: {} })
  if (method === 'tools/list') {
    const listed = Object.keys(tools).map((name) => `{"name":"${name}","inputSchema":{"type":"object","properties":{"n":{"maximum":9223372036854775807}}}}`)
    return print(`{"jsonrpc":"2.0","id":${id},"result":{"tools":[${listed}]}}\n`)
  }
  if (method !== 'tools/call') return mode === 'strict' ? process.exit(1) : send({ id, error: { code: -32601, message: 'Method not found' } })
  const value = tools[params.name](params.arguments, id)
  if (value !== undefined) send({ id, result: text(value) })
}

// Node's own stdin cannot be closed.
let isReading = true
function read (rest = '') {
  fs.read(0, { buffer: Buffer.allocUnsafe(65536) }, (error, size, buffer) => {
    if (error) throw error
    if (size === 0) return console.error('stdin ended')
    const lines = (rest + buffer.toString('latin1', 0, size)).split('\n')
    const last = lines.pop()
    for (const line of lines) answer(JSON.parse(line))
    if (isReading) read(last)
  })
}
setTimeout(read, mode === 'slow' ? 2300 : 0)
