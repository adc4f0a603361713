// Reads a route's path as Fastify's router does, and fills it in.
// https://fastify.dev/docs/latest/Reference/Routes/#url-building

export interface Parameter {
  name: string
  isOptional: boolean
}

/** Fixed text, already encoded, and parameters. */
export type PathPart = string | Parameter

const OPTIONAL_END = /(\/:[^/()]*)\?(\/?)$/

export function parsePath (url: string): PathPart[] {
  const parts: PathPart[] = []
  let rest = url.replace(OPTIONAL_END, '$1$2')
  while (rest !== '') {
    const [token, fixed, name = '*'] = /^((?:::|[^:*])+)|^:([^(\-./]*)|^\*/.exec(rest) as string[]
    rest = rest.slice((token as string).length)
    if (fixed !== undefined) {
      parts.push(encodeURI(fixed.replaceAll('::', ':')))
      continue
    }
    rest = afterPattern(rest)
    parts.push({ name, isOptional: OPTIONAL_END.test(url) && /^\/?$/.test(rest) })
  }
  return parts
}

/** Skips the regular expression, in parentheses, that may follow a parameter's name. */
function afterPattern (text: string): string {
  let end = 0
  for (let depth = 0; depth > 0 || (end === 0 && text[0] === '('); end++) {
    if (text[end] === '\\') end++
    else if (text[end] === '(') depth++
    else if (text[end] === ')') depth--
  }
  return text.slice(end)
}

export function fillPath (parts: PathPart[], values: Record<string, string>): string {
  let path = ''
  for (const part of parts) {
    if (typeof part === 'string') {
      path += part
    } else if (Object.hasOwn(values, part.name)) {
      const text = encodeURIComponent(values[part.name] as string)
      // A wildcard keeps its slashes, so that a hook which reads the URL sees the usual one.
      path += part.name === '*' ? text.replaceAll('%2F', '/') : text
    } else {
      path = path.slice(0, -1)
    }
  }
  return path || '/'
}
