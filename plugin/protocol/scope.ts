/** https://www.rfc-editor.org/rfc/rfc6749#section-3.3 */
export function isScope (value: unknown): boolean {
  return typeof value === 'string' && /^[\x21\x23-\x5b\x5d-\x7e]+$/.test(value)
}
