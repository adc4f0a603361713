import { refusal } from '../classify/refusal.js'
import { Refused } from '../endpoint/refuse.js'

export function unknownSession (): Refused {
  const cause = 'No such session. Begin a new one with initialize and no Mcp-Session-Id.'
  return new Refused(refusal('unknown-session', cause))
}

export function sessionIsMoving (): Refused {
  const cause = 'The session is moving to another instance. Try again.'
  return new Refused(refusal('cluster-unavailable', cause))
}
