import type { Program } from '../../../types/hosted.js'
import { checkOptions } from '../../options/check.js'
import { InvalidOption } from '../../options/errors.js'
import { isObject } from '../../protocol/json.js'

/** What programs need in order to run at all. The rest of our environment may hold secrets. */
const INHERITED = [
  'HOME', 'LANG', 'LC_ALL', 'LOGNAME', 'PATH', 'SHELL', 'TERM', 'TMPDIR', 'TZ', 'USER',
  // Those of Windows.
  'APPDATA', 'HOMEDRIVE', 'HOMEPATH', 'LOCALAPPDATA', 'PATHEXT', 'PROCESSOR_ARCHITECTURE',
  'PROGRAMFILES', 'SYSTEMDRIVE', 'SYSTEMROOT', 'TEMP', 'USERNAME', 'USERPROFILE'
]

/** Node refuses a NUL too, but its error shows the value, which may be a secret. */
const isText = (value: unknown): boolean => typeof value === 'string' && !value.includes('\0')
const isVariable = ([name, value]: [string, unknown]): boolean =>
  /^[^=\0]+$/.test(name) && (value === undefined || isText(value))

export function checkProgram (given: unknown): Program {
  checkOptions('stdioServer\'s program', given, {
    command: [isText, 'a string'],
    args: [(args) => Array.isArray(args) && args.every(isText), 'a list of strings'],
    env: [(env) => isObject(env) && Object.entries(env).every(isVariable), 'an object of strings'],
    cwd: [isText, 'a string']
  })
  const { command, args = [], env, cwd } = given as Program
  if (!command) throw new InvalidOption('stdioServer\'s program needs a "command".')
  return { command, args: [...args], env: { ...env }, cwd }
}

/** Node leaves out a variable that is `undefined`. */
export function environmentOf ({ env }: Program): NodeJS.ProcessEnv {
  return { ...Object.fromEntries(INHERITED.map((name) => [name, process.env[name]])), ...env }
}
