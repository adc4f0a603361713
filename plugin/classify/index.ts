export { classify } from './classify.js'
export { header, PROTOCOL_VERSION_HEADER } from './header.js'
export { checkVersionHeader, crossCheckVersion, HANDSHAKE_REVISIONS, MODERN_REVISIONS } from './revisions.js'
export type { ClassifyOptions, Era, Refusal, Verdict } from '../../types/classify.js'
