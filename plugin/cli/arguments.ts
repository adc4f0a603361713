import { parseArgs } from 'node:util'
import type { Program, Remote } from '../../types/hosted.js'

export const HELP = `Serves MCP servers to clients of both eras, at one URL.

  fastify-mcp-era [options] -- COMMAND [ARGUMENTS]    a program that speaks MCP on stdio
  fastify-mcp-era [options] --url URL                 a server at another URL
  fastify-mcp-era [options] --config FILE             all servers of an mcp.json

  --port N             Default: 3000. With 0, any free one.
  --host HOST          Default: 127.0.0.1. Another needs a key or an issuer.
  --stdio              Serve on stdin and stdout, and open no port.
  --env NAME[=VALUE]   Give the program this variable. It gets few others. Repeatable.
  --header 'N: V'      Send this header to the URL. Repeatable.
  --shared             One process for all callers and sessions.
  --roots              Let clients tell a server their roots, which can widen what it touches.
  --key KEY            Demand it, as a bearer token or X-API-Key. Or set MCP_ERA_KEY.
  --issuer URL         Demand an OAuth access token of this issuer...
  --resource URL       ...for this public URL of the endpoint.
  --origin ORIGIN      Let this web page call, in place of those on loopback. Repeatable.
  --help, --version
`

/** A mistake of the user's. Its message names the fix, and no stack is printed. */
export class UsageError extends Error {}

const text = { type: 'string' } as const
const texts = { type: 'string', multiple: true } as const
const flag = { type: 'boolean' } as const
const OPTIONS = {
  url: text,
  config: text,
  port: { ...text, default: '3000' },
  host: { ...text, default: '127.0.0.1' },
  stdio: flag,
  env: texts,
  header: texts,
  shared: flag,
  roots: flag,
  key: text,
  issuer: text,
  resource: text,
  origin: texts,
  help: { ...flag, short: 'h' },
  version: flag
} as const

export type Arguments = ReturnType<typeof parseArgs<{ options: typeof OPTIONS }>>['values'] &
  { command: string[] }

export function readArguments (args: string[]): Arguments {
  try {
    const { values, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true })
    return { key: process.env.MCP_ERA_KEY, ...values, command: positionals }
  } catch (error) {
    const [problem] = (error as Error).message.split(/\.\s/)
    throw new UsageError(`${problem}. A program's own options go after "--". See --help.`)
  }
}

/** The one server that the arguments name, or nothing if they name a file. */
export function targetOf (given: Arguments): Program | Remote | undefined {
  const { command: [command, ...args], url, config, env, header } = given
  if ([command, url, config].filter((it) => it !== undefined).length !== 1) {
    throw new UsageError('Give one of: a program after "--", --url or --config. See --help.')
  }
  if ((env && command === undefined) || (header && url === undefined)) {
    throw new UsageError('--env is for a program after "--", and --header for --url.')
  }
  if (url !== undefined) return { url, headers: Object.fromEntries(header?.map(toHeader) ?? []) }
  if (command === undefined) return undefined
  return { command, args, env: Object.fromEntries(env?.map(toVariable) ?? []) }
}

function toHeader (line: string): string[] {
  const [, name, value] = /^([^:]+):(.*)$/s.exec(line) ?? []
  if (value === undefined) throw new UsageError('Write a header as --header "Name: value".')
  return [name as string, value].map((part) => part.trim())
}

function toVariable (setting: string): string[] {
  const [name = '', ...rest] = setting.split('=')
  const value = rest.length > 0 ? rest.join('=') : process.env[name]
  if (value !== undefined) return [name, value]
  throw new UsageError(`${name} is not set. Set it, or write --env ${name}=value.`)
}
