import assert from 'node:assert'
import { classify } from 'fastify-mcp-era/classify'

const body = '{"jsonrpc":"2.0","id":1,"method":"tools/list"}'
assert.deepEqual(classify('POST', body), { era: 'handshake', version: null })

const { rejection } = classify('POST', body, { 'MCP-Protocol-Version': '2026-07-28' })
assert.deepEqual([rejection.status, rejection.reason, rejection.body.id], [400, 'missing-claim', 1])
