import { isRequest, messagesOf } from '../protocol/messages.js'
import { END } from '../response/sink.js'
import { CallGroup } from '../session/call-group.js'
import type { Connection, Engine, LegSettings } from '../session/engine.js'
import type { HttpCaller, Serve } from './handler.js'
import type { ListenStreams } from './listen.js'

/**
 * Serves each POST on a connection of its own. Nothing else can cancel its calls, so a disconnect
 * does. An engine that answers at once costs no promise.
 */
export function serveWithoutSession (
  engine: Engine, leg: LegSettings, listenStreams: ListenStreams
): Serve {
  function run (connection: Connection, caller: HttpCaller): undefined {
    const { sink, sent } = caller
    const group = new CallGroup(connection, leg, caller, sink)
    group.run(messagesOf(sent.body), () => {
      sink.put(END)
      connection.close()
    })
    if (!group.isDone) sink.onDrop(() => group.abort())
  }

  async function admitAndRun (
    opening: Connection | Promise<Connection>, caller: HttpCaller
  ): Promise<void> {
    const connection = await opening
    const { sink, sent } = caller
    try {
      const response = await connection.admit?.(messagesOf(sent.body), caller)
      if (response !== undefined) sink.put(response)
    } catch (error) {
      connection.close()
      throw error
    }
    if (sink.isOpen) run(connection, caller)
    else connection.close()
  }

  return (caller) => {
    const { body } = caller.sent
    if (caller.sink.isStanding && engine.methodBeforeListen && isListenRequest(body)) {
      return listenStreams.serve(engine, leg, caller)
    }
    const opening = engine.open(leg, caller)
    if (opening instanceof Promise || opening.admit) return admitAndRun(opening, caller)
    return run(opening, caller)
  }
}

function isListenRequest (body: unknown): boolean {
  return isRequest(body) && body.method === 'subscriptions/listen'
}
