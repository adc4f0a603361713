import { Agent } from 'node:http'
import { open } from '../support/http.js'
import { bearer } from '../support/issuer.js'
import { handshake, modern, MODERN, notification, VERSION } from '../support/messages.js'
import { shakeHands } from '../support/servers.js'
import { CAPABLE } from '../support/tasks.js'

export const ERAS = ['modern', 'handshake']
/** Every client uses these for every request, so that any table which is keyed by them alone mixes callers up. */
export const REQUEST_ID = 7
const META = { progressToken: 'progress', 'io.modelcontextprotocol/logLevel': 'debug' }

/** The clients of one run. `received` has every response that any of them got. */
export class Clients {
  received = []
  #count = 0
  #agent = new Agent({ keepAlive: true })

  /** Requests go to each of the URLs in turn. */
  constructor (urls) {
    this.urls = urls
  }

  /** A client with a session of its own, if its era has sessions. */
  async connect (caller, era) {
    if (era === 'modern') return this.as(caller, { era })
    const transport = (_url, request) => this.#open(caller, request).then(ended)
    const session = await shakeHands(this.urls[0], { capabilities: { elicitation: {} }, transport })
    return this.as(caller, { era, session })
  }

  /** A client that has this caller's token, and the era and session of another client. */
  as (caller, { era, session }) {
    const http = (request) => this.#open(caller, { ...request, headers: { ...session, ...request.headers } })
    const start = (method, params = {}) => http(era === 'modern'
      ? modern(method, { ...params, _meta: META }, { id: REQUEST_ID, capabilities: CAPABLE, headers: params.taskId && { 'mcp-name': params.taskId } })
      : handshake(method, { ...params, _meta: META }, { id: REQUEST_ID }))
    return {
      caller,
      era,
      session,
      start,
      request: (method, params) => start(method, params).then(ended),
      notify: (method, params) => http({ headers: era === 'modern' ? { [VERSION]: MODERN, 'mcp-method': method } : {}, body: notification(method, params) }).then(ended),
      respond: (id, result) => http({ body: { jsonrpc: '2.0', id, result } }).then(ended),
      get: (eventId) => http({ method: 'GET', headers: { 'last-event-id': eventId } }),
      delete: () => http({ method: 'DELETE' }).then(ended)
    }
  }

  close () {
    this.#agent.destroy()
  }

  async #open (caller, request) {
    const url = this.urls[this.#count++ % this.urls.length]
    const response = await open(url, { ...request, headers: { ...request.headers, ...bearer(caller.token) } }, { agent: this.#agent })
    this.received.push({ caller, response })
    return response
  }
}

const ended = (response) => response.ended.then(() => response)

/** Asks to hear of these URIs, and gives the stream on which their updates come. */
export async function subscribe (client, uris) {
  if (client.era === 'modern') return client.start('subscriptions/listen', { notifications: { resourceSubscriptions: uris } })
  for (const uri of uris) await client.request('resources/subscribe', { uri })
  return client.get()
}

export const updatesOn = ({ messages }) =>
  messages.filter(({ method }) => method === 'notifications/resources/updated').map(({ params }) => params.uri)
