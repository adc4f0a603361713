// A fixture as a program on stdio that speaks one era only.
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js'
import { serveStdio } from '@modelcontextprotocol/server/stdio'

if (process.argv[2] === 'sdk1') {
  const { factory } = await import('./sdk-1-fixture.js')
  await factory().connect(new StdioServerTransport())
} else {
  const { factory } = await import('./sdk-fixture.js')
  serveStdio(factory, { legacy: 'reject' })
}
