import neostandard, { resolveIgnoresFromGitignore } from 'neostandard'

const SHARED = ['protocol', 'options', 'classify', 'endpoint', 'response', 'session', 'tasks', 'server']

/** The folders of plugin/, lowest first, each with the other folders that it may import. */
const LAYERS = {
  protocol: [],
  options: ['protocol'],
  classify: ['protocol'],
  endpoint: upTo('classify'),
  response: upTo('endpoint'),
  session: upTo('response'),
  tasks: upTo('session'),
  server: upTo('tasks'),
  sdk: upTo('server'),
  typed: upTo('server'),
  routes: [...upTo('server'), 'typed'],
  otel: upTo('server'),
  redis: upTo('server'),
  oauth: upTo('endpoint')
}

function upTo (folder) {
  return SHARED.slice(0, SHARED.indexOf(folder) + 1)
}

// These are optional peer dependencies, so an app that does not use their part may not have them.
const SDK_PACKAGES = {
  owner: 'sdk',
  regex: '^@modelcontextprotocol/',
  message: 'Only plugin/sdk and types/sdk.ts may import the MCP SDK.'
}
const IOREDIS = {
  owner: 'redis',
  regex: '^ioredis(/|$)',
  message: 'Only plugin/redis may import ioredis.'
}
const JOSE = {
  owner: 'oauth',
  regex: '^jose(/|$)',
  message: 'Only plugin/oauth may import jose.'
}
const OPENTELEMETRY = {
  owner: 'otel',
  regex: '^@opentelemetry/',
  message: 'Only plugin/otel and types/otel.ts may import OpenTelemetry.'
}
const PEERS = [SDK_PACKAGES, IOREDIS, JOSE, OPENTELEMETRY]

const OWN_PACKAGE = {
  regex: '^fastify-mcp-era(/|$)',
  message: 'Use a relative path, so that the rules between folders apply.'
}
const PLUGIN_CODE = {
  regex: '^(\\.\\./)+plugin/',
  message: 'types/ may import nothing from plugin/.'
}

/** Matches a path to plugin/index.ts, or to any folder that is not allowed, a new one included. */
function otherFolders (folder, allowed) {
  const open = ['\\.\\.', 'types', folder, ...allowed].join('|')
  return {
    regex: `^(\\./)?(\\.\\./)+(index\\.js$|(?!(${open})/)[^/]+/)`,
    message: `plugin/${folder} may import only from: ${[...allowed, 'types'].join(', ')}.`
  }
}

function forbidImports (files, restrictions) {
  const patterns = [...restrictions, OWN_PACKAGE].map(({ regex, message }) => ({ regex, message }))
  // no-restricted-imports does not see `import()`, as an expression or as a type. A selector's
  // regular expression cannot hold a slash.
  const selectors = patterns.map(({ regex, message }) => {
    const source = regex.replaceAll('/', '\\x2F')
    const selector = `:matches(ImportExpression, TSImportType) Literal[value=/${source}/]`
    return { selector, message }
  })
  return {
    files: [files],
    // Type tests use the package as an app does.
    ignores: ['**/*.tst.ts'],
    rules: {
      'no-restricted-imports': ['error', { patterns }],
      'no-restricted-syntax': ['error', ...selectors]
    }
  }
}

export default [
  ...neostandard({ ts: true, ignores: resolveIgnoresFromGitignore() }),
  { files: ['**/*.ts'], rules: { '@typescript-eslint/no-explicit-any': 'error' } },
  {
    files: ['plugin/**/*.ts', 'types/**/*.ts'],
    rules: {
      '@stylistic/max-len': ['error', { code: 100, ignoreUrls: true }],
      'no-nested-ternary': 'error'
    }
  },

  // Where two of these match a file, the later one replaces the earlier.
  forbidImports('plugin/**/*.ts', PEERS),
  ...Object.entries(LAYERS).map(([folder, allowed]) => forbidImports(`plugin/${folder}/**/*.ts`, [
    otherFolders(folder, allowed),
    ...PEERS.filter(({ owner }) => owner !== folder)
  ])),
  forbidImports('types/**/*.ts', [PLUGIN_CODE, ...PEERS]),
  forbidImports('types/sdk.ts', [PLUGIN_CODE, IOREDIS, JOSE, OPENTELEMETRY]),
  forbidImports('types/otel.ts', [PLUGIN_CODE, SDK_PACKAGES, IOREDIS, JOSE]),

  {
    files: ['test/**/*.js'],
    rules: {
      'no-restricted-properties': [
        'error',
        { object: 't', property: 'same', message: 'It takes 1 for "1". Use t.strictSame.' },
        { object: 't', property: 'notSame', message: 'It takes 1 for "1". Use t.strictNotSame.' }
      ]
    }
  }
]
