import { isObject } from '../protocol/json.js'
import { InvalidOption } from './errors.js'

export type Rule = readonly [test: (value: unknown) => boolean, expected: string]

export const aFunction: Rule = [(value) => typeof value === 'function', 'a function']
export const aString: Rule = [(value) => typeof value === 'string', 'a string']
export const anObject: Rule = [isObject, 'an object']
export const aCount: Rule = [(value) => Number.isSafeInteger(value) && Number(value) > 0, 'a whole number above 0']
// Node runs a longer timer after 1 ms.
export const aDuration: Rule = [(value) => aCount[0](value) && Number(value) < 2 ** 31, 'whole milliseconds, from 1 to 2147483647']

/** Throws on the first option that is unknown or breaks its rule. `undefined` asks for the default. */
export function checkOptions (owner: string, options: unknown, rules: Record<string, Rule>): void {
  if (!isObject(options)) throw new InvalidOption(`${owner} takes an object.`)
  for (const [name, value] of Object.entries(options)) {
    const rule = Object.hasOwn(rules, name) ? rules[name] : undefined
    if (rule === undefined) throw new InvalidOption(`${owner} has no option "${name}". It has: ${Object.keys(rules).join(', ')}.`)
    if (value !== undefined && !rule[0](value)) throw new InvalidOption(`"${name}" of ${owner} must be ${rule[1]}.`)
  }
}
