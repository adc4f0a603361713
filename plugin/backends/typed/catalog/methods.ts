import type { CatalogMethods } from '../../../../types/catalog.js'
import type { Server } from '../../../../types/server.js'
import type { AnyPromptDefinition } from '../prompt.js'
import type { AnyResourceDefinition } from '../resource.js'
import type { AnyHandler } from '../tool.js'
import type { Catalog } from './catalog.js'

/** Gives a server the methods that change its catalog, and has it announce each change. */
export function catalogMethods (server: Server, catalog: Catalog): Server & CatalogMethods {
  catalog.onChange = (list) => server.notify[`${list}Changed`]()
  const extended: Server & CatalogMethods = Object.assign<Server, CatalogMethods>(server, {
    resource (uri, definition, handler) {
      catalog.addResource(uri, definition as AnyResourceDefinition, handler as AnyHandler)
      return extended
    },
    prompt (name, definition, handler) {
      catalog.addPrompt(name, definition as AnyPromptDefinition, handler as AnyHandler)
      return extended
    },
    removeTool: (name) => catalog.remove('tools', name),
    removePrompt: (name) => catalog.remove('prompts', name),
    removeResource: (uri) => catalog.remove('resources', uri)
  })
  return extended
}
