import type { Handler, TypedContext } from '../../../types/handler.js'
import { andThen } from '../../protocol/attempt.js'
import { missingCapability } from '../../protocol/input-requests.js'
import type { JsonObject } from '../../protocol/json.js'
import { toolFailure } from '../../call/result.js'
import type { HandlerContext } from './context.js'

/** With no field to fill in, the client shows the message, and the user accepts or declines. */
const NO_FIELDS = { type: 'object', properties: {} } as const

/** A tool's handler, or what stands in front of it. */
export type Step<Input = unknown> = (input: Input, context: HandlerContext) => unknown

/** Puts `question` to the user. Gives the text of the refusal, or `undefined` after a yes. */
export async function askToConfirm (
  question: string | Handler<JsonObject, string>, args: JsonObject, context: TypedContext
): Promise<string | undefined> {
  if (missingCapability([{ method: 'elicitation/create' }], context.clientCapabilities ?? {})) {
    return 'Not run: the user must confirm this tool, and this client cannot ask.'
  }
  const message = typeof question === 'string' ? question : await question(args, context)
  if (typeof message !== 'string') throw new Error('"confirm" must return a string.')
  const { action } = await context.elicit(message, NO_FIELDS)
  return action === 'accept' ? undefined : 'Not run: the user did not confirm.'
}

/** Wraps a tool's handler, so that it runs only after the user has said yes to `question`. */
export function confirmed (
  question: string | Handler<JsonObject, string>, handler: Step<JsonObject>
): Step<JsonObject> {
  return async (args, context) => {
    const refusal = await askToConfirm(question, args, context)
    return refusal === undefined ? handler(args, context) : toolFailure(refusal)
  }
}

/** Wraps a tool's handler, so that it gets what `prepare` has made of the arguments. */
export function prepared (prepare: Handler<JsonObject, unknown>, handler: Step): Step<JsonObject> {
  return (args, context) => andThen(prepare(args, context), (given) => handler(given, context))
}
