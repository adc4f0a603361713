import type { Refusal, Verdict } from '../../types/classify.js'
import { quote } from '../protocol/json.js'
import { CLAIM_KEY } from '../protocol/meta.js'
import { HANDSHAKE_REVISIONS, MODERN_REVISIONS } from '../protocol/revisions.js'
import { refusal } from './refusal.js'
import { crossCheckVersion } from './revisions.js'
import type { MessageSummary } from './summary.js'

export const UNCLAIMED: Verdict = Object.freeze({ era: 'handshake', version: null })

export const MODERN_BATCH = 'The modern era has no batches. Send one message in each POST.'

/** Rules 3 to 9 of docs/classifier.md. `further` names modern revisions beside the built-in ones. */
export function judge (sent: MessageSummary | MessageSummary[], headerVersion: string | null, further: readonly string[]): Verdict {
  if (!Array.isArray(sent)) return judgeMessage(sent, headerVersion, further)
  for (const message of sent) {
    const verdict = judgeMessage(message, headerVersion, further)
    if (verdict.era === null) return verdict
    if (verdict.era === 'modern') return refused(refusal('batch-not-allowed', MODERN_BATCH))
  }
  return UNCLAIMED
}

function judgeMessage ({ claim, id, hasId }: MessageSummary, headerVersion: string | null, further: readonly string[]): Verdict {
  if (claim !== undefined) {
    if (typeof claim !== 'string' || claim === '') {
      return refused(refusal('invalid-claim', `params._meta["${CLAIM_KEY}"] must be a non-empty string.`, id))
    }
    const mismatch = crossCheckVersion(headerVersion, claim)
    if (mismatch !== null) return refused(refusal('version-mismatch', mismatch, id))
    return { era: HANDSHAKE_REVISIONS.includes(claim) ? 'handshake' : 'modern', version: claim }
  }
  if (headerVersion === null || !(MODERN_REVISIONS.includes(headerVersion) || further.includes(headerVersion))) return UNCLAIMED
  if (!hasId) return { era: 'modern', version: headerVersion }
  const message = `A request under MCP-Protocol-Version ${quote(headerVersion)} must claim it in params._meta["${CLAIM_KEY}"].`
  return refused(refusal('missing-claim', message, id))
}

function refused (rejection: Refusal): Verdict {
  return { era: null, rejection }
}
