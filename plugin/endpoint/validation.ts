import ajvCompiler, { type BuildCompilerFromPool, type ErrorObject } from '@fastify/ajv-compiler'
import type { FastifyInstance, FastifyRequest, FastifySchemaCompiler, RouteOptions } from 'fastify'
import type { Refusal, RequestId } from '../../types/classify.js'
import { refusal } from '../classify/refusal.js'
import { clip, objectOrEmpty } from '../protocol/json.js'

/** Switches off each of the ways in which Fastify's Ajv changes the data that it validates. */
const NON_MUTATING = { coerceTypes: false, useDefaults: false, removeAdditional: false }
const MAX_ERRORS_SHOWN = 5
const MAX_MESSAGE_LENGTH = 300
/** In a route's `config`: the route asked for `attachValidation`, and handles the error itself. */
const kHandlesValidation = Symbol('mcp.ownValidation')

/**
 * Validates bodies with an Ajv that changes nothing, since Fastify's would turn `id: 1` into `"1"`
 * and strip `_meta`. Headers, query and params keep the app's validator, as they need coercion.
 */
export function validateExactly (endpoint: FastifyInstance): void {
  const buildCompiler = ajvCompiler()
  const appCompiler = endpoint.validatorCompiler
  const buildValidator: BuildCompilerFromPool = (schemas, options) => {
    const customOptions = { ...options?.customOptions, ...NON_MUTATING }
    const compileBody = buildCompiler(schemas, { ...options, customOptions } as typeof options)
    const compileOther = (appCompiler ?? buildCompiler(schemas, options)) as typeof compileBody
    return (route) => route.httpPart === 'body' ? compileBody(route) : compileOther(route)
  }
  endpoint.setSchemaController({ compilersFactory: { buildValidator } })
  // Fastify uses a compiler that the app has set in preference to any factory, so an inherited one
  // has to be replaced as well.
  if (appCompiler) {
    const compiler = buildValidator(endpoint.getSchemas() as never)
    endpoint.setValidatorCompiler(compiler as FastifySchemaCompiler<unknown>)
  }
}

/**
 * Holds a schema's error back until `checkValidation`. A request of the wrong era or revision would
 * often fail the schema too, and its client needs to hear the real cause.
 */
export function deferValidation (route: RouteOptions): void {
  if (route.attachValidation === true) {
    route.config = Object.assign({ [kHandlesValidation]: true }, route.config)
  }
  route.attachValidation = true
}

/** Turns the error that `deferValidation` held back into a refusal. */
export function checkValidation (
  request: FastifyRequest, id: RequestId | undefined
): Refusal | null {
  const error = request.validationError
  if (error === undefined || kHandlesValidation in request.routeOptions.config) return null
  // Fastify sets this status when the validator itself threw, which is not the client's fault.
  if (objectOrEmpty(error).statusCode === 500) throw error
  const describe = (found: ErrorObject): string => describeError(error.validationContext, found)
  const problem = Array.isArray(error.validation)
    ? [...new Set(error.validation.slice(0, MAX_ERRORS_SHOWN).map(describe))].join('; ')
    : clip(error.message, MAX_MESSAGE_LENGTH)
  return refusal('invalid-params', `Invalid params: ${problem}`, id)
}

/** Names the field by its path below `root`. */
function describeError (root: string, { instancePath, message, params }: ErrorObject): string {
  // Ajv's message for a property that is not allowed does not name it.
  const { additionalProperty, unevaluatedProperty } = objectOrEmpty(params)
  const unexpected = additionalProperty ?? unevaluatedProperty
  if (typeof unexpected !== 'string') return `${root}${clip(instancePath ?? '')} ${message}`
  return `${root}${clip(`${instancePath}/${unexpected}`)} is not allowed`
}
