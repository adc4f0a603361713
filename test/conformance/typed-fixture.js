import { JsonRpcError, typedServer } from 'fastify-mcp-era/typed'
import { fromTemplate, INPUTS, isSigned, PROMPTS, RESOURCES, strings, TEMPLATE, TOOLS } from './content.js'

export const fixture = typedServer({ name: 'typed-fixture', version: '1.0.0' })

for (const [name, handler] of Object.entries(TOOLS)) {
  fixture.tool(name, { description: name, input: INPUTS[name] }, (_args, context) => {
    if (context.requestState !== undefined && !isSigned(context.requestState)) throw new JsonRpcError(-32602, 'Bad signature')
    return handler(context)
  })
}

fixture
  .method('prompts/list', {}, () => ({
    prompts: Object.entries(PROMPTS).map(([name, { args }]) => ({ name, description: name, arguments: args.map((name) => ({ name, required: true })) }))
  }))
  .method('prompts/get', { params: strings('name') }, (params, context) => PROMPTS[params.name].get(params.arguments, context))
  .method('resources/list', {}, () => ({ resources: Object.keys(RESOURCES).map((uri) => ({ uri, name: uri, description: uri })) }))
  .method('resources/templates/list', {}, () => ({ resourceTemplates: [{ name: 'data', uriTemplate: TEMPLATE }] }))
  .method('resources/read', { params: strings('uri') }, ({ uri }) => {
    const id = /^test:\/\/template\/(\w+)\/data$/.exec(uri)?.[1]
    if (id !== undefined) return fromTemplate(uri, id)
    if (!Object.hasOwn(RESOURCES, uri)) throw new JsonRpcError(-32002, 'Resource not found', { uri })
    return { contents: [{ uri, ...RESOURCES[uri] }] }
  })
  .method('completion/complete', {}, () => ({ completion: { values: ['one'] } }))
  .method('logging/setLevel', { era: 'handshake', params: strings('level') }, () => {})
