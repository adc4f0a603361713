// Who the callers are, and what is whose. Every secret that a server gives out is a mark such as
// <acme/ann/admin>, which says who may know it: a tenant, an owner, and the scope that it needs.
import assert from 'node:assert/strict'
import { until } from '../support/http.js'

const caller = (tenant, owner, level) => ({ tenant, owner, level, token: `${tenant}.${owner}.${level}` })

/** The first has a rival of each kind: her own narrow token, another owner, and her name in another tenant. */
export const CALLERS = [
  caller('acme', 'ann', 'admin'),
  caller('acme', 'ann', 'user'),
  caller('acme', 'bob', 'admin'),
  caller('globex', 'ann', 'admin'),
  caller('globex', 'bob', 'user')
]
export const ADMINS = { tenant: '*', owner: '*', level: 'admin' }
export const EVERYONE = { tenant: '*', owner: '*', level: 'user' }

export const callerWith = (token) => CALLERS.find((caller) => caller.token === token)
export const mark = ({ tenant, owner, level }) => `<${tenant}/${owner}/${level}>`

export function mayKnow (caller, { tenant, owner, level }) {
  return ['*', caller.tenant].includes(tenant) && ['*', caller.owner].includes(owner) && ['user', caller.level].includes(level)
}

export const rivalsOf = (caller) => CALLERS.filter((other) => !mayKnow(other, caller))

/** The oracle. It holds for every byte that a caller was sent, whatever it had asked for. */
export function assertNoLeak (caller, { text }) {
  for (const [, tenant, owner, level] of text.matchAll(/<([\w*]+)\/([\w*]+)\/(\w+)>/g)) {
    assert.ok(mayKnow(caller, { tenant, owner, level }), `${caller.token} was sent what is not theirs: ${text}`)
    assert.doesNotMatch(text, /"cacheScope":"public"/, 'A shared cache may keep a secret.')
  }
}

/** Its other half: a caller gets what is theirs. That also fails if a rival has answered, cancelled or ended it. */
export async function gets (response, wanted) {
  let hasEnded = false
  response.ended.then(() => { hasEnded = true })
  await until(() => hasEnded || response.text.includes(wanted), 10_000).catch(() => {})
  assert.ok(response.text.includes(wanted), `${wanted} did not come in: ${response.status} ${response.text}`)
}
