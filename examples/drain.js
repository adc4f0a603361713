import { rename, rm } from 'node:fs/promises'
import { Server } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'

/** Node removes the name that it listened on when it closes, by when a replacement may have taken `socket`. */
export async function listenOnSocket (app, socket) {
  const path = `${socket}.${process.pid}`
  // nginx's workers run as another user. The folder's permissions decide who else can connect.
  await app.listen({ path, writableAll: true })
  await rename(path, socket)
}

/** Returns a function that takes the app out of the proxy's rotation, and then closes it. */
export function drainable (app, { socket, drainMs = 3000 } = {}) {
  let isDraining = false
  app.addHook('onSend', async (_request, reply, payload) => {
    // A stream sends its headers long before it ends, when a drain may not have begun yet.
    if (isDraining || payload?.pipe) reply.header('connection', 'close')
  })
  return async () => {
    // 1. Stop taking traffic. The HTTP server's own close() would also cut the idle connections,
    // and the proxy may be sending a request on one at this moment.
    if (socket) await rm(socket, { force: true })
    else Server.prototype.close.call(app.server)
    // 2. Drain. Each connection that the proxy still has serves one more request, or idles out.
    isDraining = true
    await sleep(drainMs)
    // 3. Close. Calls in flight finish, and sessions move to the other instances.
    await app.close()
  }
}
