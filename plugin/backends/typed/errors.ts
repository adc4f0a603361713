import type { Era } from '../../../types/classify.js'
import { INVALID_PARAMS, RESOURCE_NOT_FOUND, URL_ELICITATION_REQUIRED } from '../../protocol/codes.js'
import { JsonRpcError } from '../../protocol/json-rpc-error.js'

/** Replaces an error whose code the modern era has dropped. */
export function errorForEra (era: Era, error: unknown): unknown {
  if (era !== 'modern' || !(error instanceof JsonRpcError)) return error
  if (error.code === RESOURCE_NOT_FOUND) {
    return new JsonRpcError(INVALID_PARAMS, error.message, error.data)
  }
  if (error.code !== URL_ELICITATION_REQUIRED) return error
  return new Error('The modern era forbids error -32042. Return input_required with an ' +
    'elicitation/create request of mode "url".', { cause: error })
}
