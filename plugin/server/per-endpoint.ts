import type { FastifyInstance } from 'fastify'
import type { Versions } from '../../types/endpoint.js'

type OfEndpoint<Value> = (leg: FastifyInstance, versions: Versions) => Value

/** Makes one value for the two legs of each endpoint, which get the same `versions` object. */
export function perEndpoint<Value> (create: OfEndpoint<Value>): OfEndpoint<Value> {
  const made = new WeakMap<Versions, Value>()
  return (leg, versions) => {
    const value = made.get(versions) ?? create(leg, versions)
    made.set(versions, value)
    return value
  }
}
