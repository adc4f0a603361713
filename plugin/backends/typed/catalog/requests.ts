// The requests that use one entry of the catalog. Each returns its result or the promise of it.

import { INVALID_PARAMS } from '../../../protocol/codes.js'
import { JsonRpcError } from '../../../protocol/json-rpc-error.js'
import { objectOrEmpty, quote } from '../../../protocol/json.js'
import { stringAt } from '../../../protocol/params.js'
import { andThen } from '../../../protocol/attempt.js'
import type { HandlerContext } from '../context.js'
import { afterToJson } from '../results.js'
import { type Entry, firstVisible, holdsScopes, insufficientScope, isGuarded } from './access.js'
import { type Catalog, only } from './catalog.js'
import { complete, readCompletionRequest } from './completion.js'
import { MAX_URI_LENGTH, unknownResource } from './resources.js'

/** A handler from `method()`. It gets the requests for which the caller can see no entry. */
type Fallback = ((context: HandlerContext) => unknown) | undefined

export function callTool ({ tools }: Catalog, context: HandlerContext): unknown {
  const name = stringAt('name', context.params.name)
  const entry = tools.get(name)
  if (entry !== undefined && !isGuarded(entry)) return entry.item().call(context)
  return use(only(entry), context, ({ entry }) => entry.item().call(context), () => {
    throw unknown('tool', name)
  })
}

export function getPrompt ({ prompts }: Catalog, context: HandlerContext, own: Fallback): unknown {
  const { name } = context.params
  return use(only(prompts.get(name)), context, ({ entry }) => entry.item().get(context), () => {
    if (own !== undefined) return own(context)
    throw unknown('prompt', stringAt('name', name))
  })
}

export function readResource (catalog: Catalog, context: HandlerContext, own: Fallback): unknown {
  const { uri } = context.params
  const found = catalog.resources.match(uri)
  const unserved = (fallback: Fallback): unknown => {
    const text = stringAt('uri', uri)
    // No guard has looked at a URI that is too long.
    if (fallback === undefined || text.length > MAX_URI_LENGTH) throw unknownResource(text)
    return fallback(context)
  }
  return use(found, context, ({ entry, variables }) => {
    const pending = variables ? entry.item().read(uri as string, variables, context) : unserved(own)
    if (!isGuarded(entry)) return pending
    // A shared cache would hand the contents to callers who may not read them.
    return andThen(pending, (returned) => {
      const result = objectOrEmpty(afterToJson(returned))
      return result.resultType === 'input_required' ? result : { ...result, cacheScope: 'private' }
    })
  }, () => unserved(found.length === 0 ? own : undefined))
}

export function completeArgument (
  catalog: Catalog, context: HandlerContext, own: Fallback
): unknown {
  const { params } = context
  return use(catalog.referredTo(params.ref), context, ({ entry }) => {
    return complete(entry.item().completers, readCompletionRequest(params), context)
  }, () => {
    if (own !== undefined) return own(context)
    const { type, name, uri } = readCompletionRequest(params).ref
    if (type === 'ref/prompt') throw unknown('prompt', name as string)
    throw unknown('resource template', uri as string)
  })
}

/** Nothing about an entry is checked before its caller is known to see it. */
function use<Found extends { entry: Entry<unknown> }> (
  candidates: Found[], context: HandlerContext,
  onFound: (found: Found) => unknown, onUnknown: () => unknown
): unknown {
  return andThen(firstVisible(candidates, context), (found) => {
    // The client may have left while `visible` was waiting.
    if (context.call.abortReason !== undefined) throw context.call.abortReason
    if (found === undefined) return onUnknown()
    // The request was authorized, but a middleware may have changed it, or the entry is new.
    if (holdsScopes(found.entry, context.request)) return onFound(found)
    throw insufficientScope(found.entry.scopes, context.request)
  })
}

function unknown (kind: string, name: string): JsonRpcError {
  return new JsonRpcError(INVALID_PARAMS, `Unknown ${kind}: ${quote(name)}`)
}
