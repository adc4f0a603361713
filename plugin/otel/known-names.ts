import type { Call } from '../call/call.js'

/** A call's method, and its tool or prompt, in words that a client cannot invent. */
export interface Names { method: string, target: string | undefined }

export const OTHER = '_OTHER'

const STANDARD_METHODS = new Set([
  'initialize', 'ping', 'server/discover', 'subscriptions/listen', 'logging/setLevel',
  'tools/list', 'tools/call', 'prompts/list', 'prompts/get', 'completion/complete',
  'resources/list', 'resources/templates/list', 'resources/read', 'resources/subscribe',
  'resources/unsubscribe', 'tasks/get', 'tasks/list', 'tasks/result', 'tasks/update', 'tasks/cancel'
])

/** The limits matter only for a server that answers to any name, such as a proxy. */
const MAX_SUCCEEDED = 1000
const MAX_ONLY_FAILED = 100
const MAX_LENGTH = 256

export function spanName ({ method, target }: Names): string {
  return target === undefined ? method : `${method} ${target}`
}

/**
 * A factory may give each caller other tools, so there is no list to look a name up in. A name
 * counts as the server's own once the server has answered it with a result.
 */
export class KnownNames {
  readonly #succeeded = new Set<string>()
  /** Some servers answer an unknown tool with `isError`. Such names must not crowd out the rest. */
  readonly #onlyFailed = new Set<string>()

  learn (call: Call): void {
    const key = keyOf(call)
    if (key.length > MAX_LENGTH || this.#succeeded.has(key)) return
    if (call.outcome === 'ok' || call.outcome === 'input-required') {
      if (this.#succeeded.size < MAX_SUCCEEDED) this.#succeeded.add(key)
    } else if (call.outcome === 'tool-error' && this.#onlyFailed.size < MAX_ONLY_FAILED) {
      this.#onlyFailed.add(key)
    }
  }

  of (call: Call): Names {
    const { method } = call
    const key = keyOf(call)
    if (this.#succeeded.has(key) || this.#onlyFailed.has(key)) {
      return { method, target: toolOrPrompt(call) }
    }
    return { method: STANDARD_METHODS.has(method) ? method : OTHER, target: undefined }
  }
}

/** A resource's URI is left out, since one template stands for any number of them. */
function toolOrPrompt ({ method, name }: Call): string | undefined {
  return method === 'tools/call' || method === 'prompts/get' ? name : undefined
}

/** The length keeps an invented method such as "tools/call add" apart from the tool "add". */
function keyOf (call: Call): string {
  return `${call.method.length} ${call.method} ${toolOrPrompt(call) ?? ''}`
}
