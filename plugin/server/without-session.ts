import { isRequest, messagesOf } from '../protocol/messages.js'
import { END } from '../http/sink.js'
import { CallGroup } from '../sessions/call-group.js'
import type { Caller } from '../sessions/caller.js'
import type { Connection, Engine, LegSettings } from '../sessions/engine.js'
import type { ListenStreams } from './listen.js'

/** Serves one POST on a connection, and closes that when the POST has no more use for it. */
export type ServeOn =
  (opening: Connection | Promise<Connection>, caller: Caller) => Promise<void> | undefined

/**
 * With no session, nothing else can cancel a POST's calls, so a disconnect does. An engine that
 * answers at once costs no promise.
 */
export function serveWithoutSession (
  engine: Engine, leg: LegSettings, listenStreams: ListenStreams
): ServeOn {
  function run (connection: Connection, caller: Caller): undefined {
    const { sink, sent } = caller
    const group = new CallGroup(connection, leg, caller, sink)
    group.run(messagesOf(sent.body), () => {
      sink.put(END)
      connection.close()
    })
    if (!group.isDone) sink.onDrop(() => group.abort())
  }

  const admitAndRun: ServeOn = async (opening, caller) => {
    const connection = await opening
    const { sink, sent } = caller
    let isWanted = true
    sink.onDrop(() => { isWanted = false })
    try {
      const response = await connection.admit?.(messagesOf(sent.body), caller)
      if (response !== undefined) sink.put(response)
      isWanted &&= response === undefined
    } catch (error) {
      connection.close()
      throw error
    }
    if (isWanted) run(connection, caller)
    else connection.close()
  }

  return (opening, caller) => {
    if (leg.era === 'modern' && isListenRequest(caller.sent.body) && engine.methodBeforeListen) {
      return listenStreams.serve(opening, engine.methodBeforeListen, leg, caller)
    }
    if (opening instanceof Promise || opening.admit) return admitAndRun(opening, caller)
    return run(opening, caller)
  }
}

function isListenRequest (body: unknown): boolean {
  return (body as { method?: unknown }).method === 'subscriptions/listen' && isRequest(body)
}
