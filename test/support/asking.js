import { CreateMessageRequestSchema, ElicitRequestSchema, ListRootsRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import { connect, V1 } from './clients.js'

const SCHEMAS = { 'elicitation/create': ElicitRequestSchema, 'sampling/createMessage': CreateMessageRequestSchema, 'roots/list': ListRootsRequestSchema }

export const CAN_ASK = { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} }
export const accept = (content) => ({ action: 'accept', content })

/** An official client that answers each request of the server with `answer(params, method)`, and keeps the params in `asked`. */
export async function connectAnswering (t, setup, url, answer, options) {
  const asked = []
  const prepare = (client) => {
    for (const [method, schema] of Object.entries(SCHEMAS)) {
      client.setRequestHandler(setup === V1 ? schema : method, ({ params }) => {
        asked.push(params)
        return answer(params, method)
      })
    }
  }
  return Object.assign(await connect(t, setup, url, { capabilities: CAN_ASK, prepare, ...options }), { asked })
}

/** The fields with which a modern client retries, having given `answer` to every question. */
export const answering = ({ result: { inputRequests, requestState } }, answer) =>
  ({ requestState, inputResponses: Object.fromEntries(Object.keys(inputRequests).map((key) => [key, answer])) })
