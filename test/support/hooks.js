import { until } from './http.js'

/** Records what a server's hooks see. `ended(count)` waits for that many calls, and gives all so far. */
export function record (server) {
  const seen = { before: [], after: [], sessions: [] }
  server.addHook('preCall', (call) => { seen.before.push(call) })
    .addHook('onCallEnd', (call) => { seen.after.push(call) })
    .addHook('onSessionStart', (session) => { seen.sessions.push(session) })
    .addHook('onSessionEnd', (session) => { seen.sessions.push(session) })
  seen.ended = async (count = 1) => {
    await until(() => seen.after.length >= count)
    return seen.after.map(({ name, method, outcome }) => `${name ?? method} ${outcome}`)
  }
  seen.reasons = () => seen.sessions.map(({ reason = 'start' }) => reason)
  return seen
}

export const httpError = (statusCode, headers, message = 'No.') => Object.assign(new Error(message), { statusCode, headers })

export const tenant = ({ headers }) => headers['x-tenant']
