import ajvCompiler, { type BuildCompilerFromPool, type ErrorObject } from '@fastify/ajv-compiler'
import type { FastifyInstance, FastifyRequest, FastifySchemaCompiler, RouteOptions } from 'fastify'
import type { Refusal, RequestId } from '../../types/classify.js'
import { refusal } from '../classify/refusal.js'
import { clip, objectOrEmpty } from '../protocol/json.js'

const UNCHANGED = { coerceTypes: false, useDefaults: false, removeAdditional: false }
const kOwnValidation = Symbol('mcp.ownValidation')

/** Fastify's Ajv would turn `id: 1` into `"1"` and strip `_meta`. Bodies get one that changes nothing. */
export function validateExactly (endpoint: FastifyInstance): void {
  const build = ajvCompiler()
  const appCompiler = endpoint.validatorCompiler
  const buildValidator: BuildCompilerFromPool = (schemas, options) => {
    const exact = build(schemas, { ...options, customOptions: { ...options?.customOptions, ...UNCHANGED } } as typeof options)
    const usual = (appCompiler ?? build(schemas, options)) as typeof exact
    return (route) => route.httpPart === 'body' ? exact(route) : usual(route)
  }
  endpoint.setSchemaController({ compilersFactory: { buildValidator } })
  // An inherited compiler outranks the factory, so it has to be replaced by another.
  if (appCompiler) endpoint.setValidatorCompiler(buildValidator(endpoint.getSchemas() as never) as FastifySchemaCompiler<unknown>)
}

/** Makes the schema's error wait for the verdict. A route that asked for `attachValidation` still gets it. */
export function deferValidation (route: RouteOptions): void {
  if (route.attachValidation === true) route.config = Object.assign({ [kOwnValidation]: true }, route.config)
  route.attachValidation = true
}

export function checkValidation (request: FastifyRequest, id: RequestId | undefined): Refusal | null {
  const error = request.validationError
  if (error === undefined || kOwnValidation in request.routeOptions.config) return null
  // The validator threw.
  if (objectOrEmpty(error).statusCode === 500) throw error
  const problem = Array.isArray(error.validation) ? describeErrors(error.validationContext, error.validation) : clip(error.message, 300)
  return refusal('invalid-params', `Invalid params: ${problem}`, id)
}

/** Ajv's errors as one line that names each field. */
export function describeErrors (root: string, errors: readonly ErrorObject[]): string {
  const lines = errors.slice(0, 5).map(({ instancePath, message, params }) => {
    const { additionalProperty, unevaluatedProperty } = objectOrEmpty(params)
    const extra = additionalProperty ?? unevaluatedProperty
    return typeof extra === 'string' ? `${root}${clip(`${instancePath}/${extra}`)} is not allowed` : `${root}${clip(instancePath ?? '')} ${message}`
  })
  return [...new Set(lines)].join('; ')
}
