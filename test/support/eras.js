import { handshake, modern } from './messages.js'
import { KINDS, newProbe, serveLegs, shakeHands } from './servers.js'

/**
 * Runs each check on every kind of leg in both eras. A check calls `start`, and gets `request` and `call`
 * to write requests of its era.
 */
export function checkEveryLeg (t, checks) {
  for (const [kind, create] of Object.entries(KINDS)) {
    for (const era of ['modern', 'handshake']) {
      if (era === 'modern' && kind.includes('sessions')) continue
      for (const [name, check] of Object.entries(checks)) {
        t.test(`${kind}, ${era}: ${name}`, (t) => check(t, async ({ server: options, transport, ...endpoint } = {}) => {
          const probe = newProbe()
          const server = create(probe, options)
          const { app, url } = await serveLegs(t, server, endpoint)
          const session = era === 'handshake' ? await shakeHands(url, { transport }) : {}
          const request = (method, params, { headers, ...rest } = {}) =>
            (era === 'modern' ? modern : handshake)(method, params, { ...rest, headers: { ...session, ...headers } })
          const call = (name, args, { progress, ...rest } = {}) =>
            request('tools/call', { name, arguments: args, _meta: progress ? { progressToken: 'p' } : {} }, rest)
          return { app, url, server, session, probe, request, call, era, hasSession: session['mcp-session-id'] !== undefined }
        }))
      }
    }
  }
}
