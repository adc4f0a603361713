// Runs alone, because it breaks a package for the whole process.
import Fastify from 'fastify'
import t from 'tap'
import mcpEra from 'fastify-mcp-era'
import { sdkServer } from 'fastify-mcp-era/sdk'
import { oldFactory } from '../support/old-server.js'
import { failImportOfV2 } from './failing-import.js'

t.test('an SDK 2.x that does not load stops the boot', async (t) => {
  failImportOfV2('ERR_INVALID_PACKAGE_CONFIG')
  await t.rejects(Fastify().register(mcpEra, sdkServer(oldFactory({})).legs).ready(), { code: 'ERR_INVALID_PACKAGE_CONFIG' })
})
