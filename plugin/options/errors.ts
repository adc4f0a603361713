import createError from '@fastify/error'

const MESSAGE = 'fastify-mcp-era: %s'

type Args = [problem: string]

export const InvalidOption = createError<Args>('FST_MCP_INVALID_OPTION', MESSAGE)
export const InvalidRoute = createError<Args>('FST_MCP_INVALID_ROUTE', MESSAGE)
export const InvalidDefinition = createError<Args>('FST_MCP_INVALID_DEFINITION', MESSAGE)
