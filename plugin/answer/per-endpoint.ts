import type { FastifyInstance } from 'fastify'
import type { Versions } from '../../types/endpoint.js'

/** Makes one value for the two legs of each endpoint, which are handed the same `versions` object. */
export function perEndpoint<T> (create: (leg: FastifyInstance, versions: Versions) => T): (leg: FastifyInstance, versions: Versions) => T {
  const made = new WeakMap<Versions, T>()
  return (leg, versions) => {
    const value = made.get(versions) ?? create(leg, versions)
    made.set(versions, value)
    return value
  }
}
