/** https://www.rfc-editor.org/rfc/rfc6749#section-3.3 */
export const NOT_IN_SCOPE = /[^\x21\x23-\x5b\x5d-\x7e]/g

export function isScope (value: unknown): boolean {
  return typeof value === 'string' && value !== '' && value.search(NOT_IN_SCOPE) === -1
}
