import type { RouteOptions } from 'fastify'

/** Why a call has failed, in words that the model may read. */
export class CallRefused extends Error {}

export function overLimit (maxBytes: number): CallRefused {
  const problem = `The route has run, but its answer is over the limit of ${maxBytes} bytes.`
  return new CallRefused(problem)
}

export function misrouted ({ method, url }: RouteOptions, why: string): CallRefused {
  return new CallRefused(`Not run: the call would not reach ${String(method)} ${url}, as ${why}.`)
}
