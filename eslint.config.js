import neostandard, { resolveIgnoresFromGitignore } from 'neostandard'

export default [
  ...neostandard({ ts: true, ignores: resolveIgnoresFromGitignore() }),
  { files: ['**/*.ts'], rules: { '@typescript-eslint/no-explicit-any': 'error' } }
]
