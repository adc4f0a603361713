// Finds what a `$ref` points to. Ajv does that too, but it refuses a schema in which one `$id`
// occurs twice, which is what using a TypeBox schema in two places gives.
// https://json-schema.org/draft/2020-12/json-schema-core#name-base-uri-anchors-and-derefe

import { isObject, type JsonObject } from '../protocol/json.js'
import { ajv } from './ajv.js'
import { checkDialect } from './dialect.js'
import { type Direction, type SchemaCode, toJsonSchema } from './libraries.js'
import { asSchemaObject, mapSubschemas } from './subschemas.js'

/** The schemas that a `$ref` may name besides those around it, by their `$id`. */
export type SharedSchemas = Readonly<Record<string, unknown>>

export class UnresolvedReference extends Error {}

/** A whole document, or a part of one that has its own `$id`. */
interface Resource {
  uri: string
  schema: JsonObject
  anchors: Map<string, JsonObject>
}

interface Location {
  parent: Location | undefined
  resource: Resource
  /** The resources at or below this place, by URI. */
  resources: Map<string, Resource>
}

/** The references of one schema, and of the shared schemas that it leads to. */
export class References {
  readonly #locations = new Map<JsonObject, Location>()
  readonly #resources = new Map<string, Resource>()
  readonly #dynamicAnchors = new Map<string, JsonObject>()

  constructor (
    private readonly shared: SharedSchemas,
    private readonly direction: Direction,
    private readonly code: SchemaCode[] | undefined
  ) {}

  /** Returns a copy of the document as plain JSON, whose references can then be resolved. */
  addDocument (document: unknown): JsonObject {
    const copy = toJsonSchema(document, this.direction, this.code)
    checkDialect(copy)
    this.#index(copy, undefined)
    return copy
  }

  resolve (reference: string, from: JsonObject): JsonObject {
    const location = this.#locations.get(from) as Location
    const [address, fragment] = splitUri(reference)
    const resource = address === ''
      ? location.resource
      : this.#findResource(resolveUri(location.resource.uri, address), location)
    const target = resource && this.#findFragment(resource, fragment)
    if (target !== undefined) return target
    throw new UnresolvedReference(`can't resolve reference ${reference}. A shared schema has to ` +
      'be added with app.addSchema before the plugin is registered')
  }

  /** A `$dynamicRef` means the outermost anchor of its name, which is the first that was read. */
  resolveDynamic (reference: string, from: JsonObject): JsonObject {
    return this.#dynamicAnchors.get(splitUri(reference)[1]) ?? this.resolve(reference, from)
  }

  #index (schema: JsonObject, parent: Location | undefined): void {
    const { $id, $anchor, $dynamicAnchor } = schema
    // In draft-07, the fragment of an `$id` is an anchor.
    const [address, idAnchor] = splitUri(typeof $id === 'string' ? $id : '')
    const resource: Resource = parent !== undefined && address === ''
      ? parent.resource
      : { uri: resolveUri(parent?.resource.uri ?? '', address), schema, anchors: new Map() }
    const location: Location = { parent, resource, resources: new Map() }
    this.#locations.set(schema, location)

    if (resource.schema === schema) {
      for (const { resources } of outwardsFrom(location)) setOnce(resources, resource.uri, resource)
      setOnce(this.#resources, resource.uri, resource)
    }
    for (const anchor of [idAnchor, $anchor, $dynamicAnchor]) {
      if (typeof anchor === 'string' && anchor !== '') setOnce(resource.anchors, anchor, schema)
    }
    if (typeof $dynamicAnchor === 'string') setOnce(this.#dynamicAnchors, $dynamicAnchor, schema)
    mapSubschemas(schema, (subschema) => this.#index(subschema, location))
  }

  /**
   * Where two schemas have the same `$id`, the nearer one is meant. Nothing is ever fetched.
   * https://modelcontextprotocol.io/specification/2026-07-28/basic#ref-resolution
   */
  #findResource (uri: string, from: Location): Resource | undefined {
    const around = outwardsFrom(from).find(({ resources }) => resources.has(uri))
    const known = (around?.resources ?? this.#resources).get(uri)
    if (known !== undefined) return known
    const id = Object.keys(this.shared).find((id) => resolveUri('', splitUri(id)[0]) === uri)
    const document = id === undefined ? metaSchema(uri) : this.shared[id]
    if (document !== undefined) this.addDocument(document)
    return this.#resources.get(uri)
  }

  #findFragment ({ schema, anchors }: Resource, fragment: string): JsonObject | undefined {
    if (anchors.has(fragment) || !/^(\/|$)/.test(fragment)) return anchors.get(fragment)
    const target = asSchemaObject(fragment.split('/').slice(1).reduce(childAt, schema))
    if (!isObject(target)) return undefined
    // A pointer can lead below a keyword that JSON Schema does not have, such as `components`.
    if (!this.#locations.has(target)) this.#index(target, this.#locations.get(schema))
    return target
  }
}

/** The schemas of 2020-12 itself, for an argument that is a schema. */
function metaSchema (uri: string): unknown {
  const known = ajv.schemas[uri]
  return known?.meta === true ? withoutDefaults(known.schema as JsonObject) : undefined
}

/** Those of a meta-schema would add a dozen keywords to each part of the argument. */
function withoutDefaults ({ default: _default, ...schema }: JsonObject): JsonObject {
  return mapSubschemas(schema, withoutDefaults)
}

function outwardsFrom (location: Location | undefined): Location[] {
  return location === undefined ? [] : [location, ...outwardsFrom(location.parent)]
}

function splitUri (uri: string): [address: string, fragment: string] {
  const [address = '', fragment = ''] = uri.split('#')
  return [address, fragment]
}

function resolveUri (base: string, address: string): string {
  return ajv.opts.uriResolver.resolve(base, address)
}

/** One step of a JSON Pointer: https://www.rfc-editor.org/rfc/rfc6901#section-4 */
function childAt (parent: unknown, segment: string): unknown {
  const key = decodeURIComponent(segment).replaceAll('~1', '/').replaceAll('~0', '~')
  return Object.getOwnPropertyDescriptor(Object(parent), key)?.value
}

function setOnce<Value> (map: Map<string, Value>, key: string, value: Value): void {
  if (!map.has(key)) map.set(key, value)
}
