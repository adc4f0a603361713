import createError from '@fastify/error'

export const InvalidOption = createError<[problem: string]>('FST_MCP_INVALID_OPTION', 'fastify-mcp-era: %s')
export const InvalidRoute = createError<[problem: string]>('FST_MCP_INVALID_ROUTE', 'fastify-mcp-era: %s')
export const InvalidDefinition = createError<[problem: string]>('FST_MCP_INVALID_DEFINITION', 'fastify-mcp-era: %s')
