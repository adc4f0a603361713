import { register } from 'node:module'

/** From now on, importing SDK 2.x fails with this code. */
export function failImportOfV2 (code) {
  register(`data:text/javascript,${encodeURIComponent(`export function resolve (name, context, next) {
    if (!name.startsWith('@modelcontextprotocol/server')) return next(name, context)
    throw Object.assign(new Error(name), { code: '${code}' })
  }`)}`)
}
