import assert from 'node:assert'
import { classifyInboundRequest } from '@modelcontextprotocol/server'
import { classify } from 'fastify-mcp-era/classify'
import { modern, MODERN, wire } from '../test/support/messages.js'

const CALLS = 20_000
const { headers, body } = wire(modern('tools/call', { name: 'add', arguments: { a: 2, b: 3 } }))
const sdkHeaders = { protocolVersionHeader: MODERN, mcpMethodHeader: 'tools/call', mcpNameHeader: 'add' }

const contenders = {
  "JSON.parse and the SDK's": () => classifyInboundRequest({ httpMethod: 'POST', ...sdkHeaders, body: JSON.parse(body) }).kind,
  classify: () => classify('POST', body, headers).era
}

export const CLASSIFY = { name: 'classify', ratios: [['classify', "JSON.parse and the SDK's", 5]] }

/** In this process, with no HTTP. */
export function measureClassify () {
  const slices = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]))
  for (let round = -5; round < 21; round++) {
    for (const [name, eraOf] of Object.entries(contenders)) {
      const began = performance.now()
      for (let call = 0; call < CALLS; call++) assert(eraOf() === 'modern')
      const cpu = (performance.now() - began) * 1000 / CALLS
      if (round >= 0) slices[name].push({ cpu, rate: 1e6 / cpu })
    }
  }
  return slices
}
