/** Throws on bytes that are not UTF-8, and drops a byte order mark. */
export const utf8 = new TextDecoder('utf-8', { fatal: true })
