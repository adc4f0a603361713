// What mounting adds to the typed server's connection: its clients hear the mounted servers too.

import type { Connection, OpenContext } from '../../../call/backend.js'
import type { Call } from '../../../call/call.js'
import type { Session } from '../../../sessions/session.js'
import type { Directory } from './directory.js'
import { follow } from './follower.js'

export function connect (own: Connection, directory: Directory, context: OpenContext): Connection {
  if (context.session !== undefined) return forSession(own, directory, context.session as Session)
  const { watch } = own
  return {
    ...own,
    watch: watch && (async (call, asked, listener) => {
      const watching = await watch(call, asked, listener)
      const stop = await follow(directory, call, watching.uris, (event) => listener.deliver(event))
      return { ...watching, stop }
    })
  }
}

function forSession (own: Connection, directory: Directory, session: Session): Connection {
  /** Resolves to what stops the streams that the session has now. */
  let following = Promise.resolve(() => {})
  let latest: Call

  /** A stream's URIs are fixed, so new streams take over from the old ones. */
  async function followAnew (call: Call): Promise<void> {
    // A call that another instance has received brings no request to show to `visible`.
    if (call.caller.request !== undefined) latest = call.fork()
    latest.sessionId = session.id
    following = following.then(async (stopOld) => {
      if (session.isClosed) return stopOld
      const uris = [...session.state.subscriptions]
      return follow(directory, latest, uris, (event) => session.streams.hear(event))
        .finally(stopOld)
    })
    await following
  }

  return {
    ...own,
    handle (call) {
      // The client does not wait for programs to start.
      if (call.method === 'initialize') followAnew(call)
      return own.handle(call)
    },
    async onSessionChange (call) {
      if (call.method !== 'logging/setLevel') await followAnew(call)
    },
    close () {
      following.then((stop) => stop())
    }
  }
}
