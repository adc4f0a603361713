// Callers of different owners, tenants and scopes act at the same time, and present each other's ids.
// model.js has the callers and the oracle, actions.js what they do, and servers.js what they do it to.
import fc from 'fast-check'
import { runs } from '../support/arbitraries.js'
import { actionsFor } from './actions.js'
import { Clients } from './client.js'
import { assertNoLeak, CALLERS } from './model.js'

/** Runs the steps side by side, and throws all that went wrong. */
async function play (steps, { server, urls }) {
  const clients = new Clients(urls)
  const outcomes = await Promise.allSettled(steps.map(async ({ action, era, caller }) => {
    await action(await clients.connect(caller, era), { clients, server })
  }))
  clients.close()
  const faults = outcomes.flatMap(({ reason }, index) => reason ? `${describe(steps[index])}: ${reason.message}` : [])
  for (const { caller, response } of clients.received) {
    try {
      assertNoLeak(caller, response)
    } catch ({ message }) {
      faults.push(message)
    }
  }
  if (faults.length > 0) throw new Error(faults.join('\n'))
}

const describe = ({ action, era, caller }) => `${caller.token} ${action.name} (${era})`
const stepOf = (what, caller) => ({ ...what, caller, [fc.toStringMethod] () { return describe(this) } })

export function checkIsolation (served) {
  const actions = actionsFor(served)
  const step = fc.tuple(fc.constantFrom(...actions), fc.constantFrom(...CALLERS)).map((picked) => stepOf(...picked))
  const property = fc.asyncProperty(fc.array(step, { minLength: 2, maxLength: 5 }), (steps) => play(steps, served))
  // Whatever the seed, the caller with a rival of each kind does everything once.
  const everything = actions.map((what) => stepOf(what, CALLERS[0]))
  return fc.assert(property, { ...runs(3), examples: [[everything]], endOnFailure: true, includeErrorInReport: true })
}
