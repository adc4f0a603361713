import type { Handler } from '../../types/typed.js'
import { missingCapability } from '../protocol/input-requests.js'
import type { JsonObject } from '../protocol/json.js'
import { toolFailure } from '../session/explain-error.js'
import type { HandlerContext } from './context.js'

/** With no field to fill in, the client shows the message, and the user accepts or declines. */
const NO_FIELDS = { type: 'object', properties: {} } as const

/** Wraps a tool's handler, so that it runs only after the user has said yes to `question`. */
export function confirmed (
  question: string | Handler<JsonObject, string>, handler: Handler<unknown, unknown>
): (args: JsonObject, context: HandlerContext) => Promise<unknown> {
  return async (args, context) => {
    if (missingCapability([{ method: 'elicitation/create' }], context.clientCapabilities ?? {})) {
      return toolFailure('Not run: the user must confirm this tool, and this client cannot ask.')
    }
    const message = typeof question === 'string' ? question : await question(args, context)
    if (typeof message !== 'string') throw new Error('"confirm" must return a string.')
    const { action } = await context.elicit(message, NO_FIELDS)
    if (action !== 'accept') return toolFailure('Not run: the user did not confirm.')
    return handler(args, context)
  }
}
