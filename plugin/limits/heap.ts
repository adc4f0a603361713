import { getHeapStatistics } from 'node:v8'

const MIB = 2 ** 20
/** The most that V8 gives a semi-space by itself. */
const DEFAULT_SEMI_SPACE = (parseInt(process.versions.node) >= 23 ? 64 : 16) * MIB

/**
 * The bytes that the heap has for what lasts. V8's own figure includes the young generation, where
 * nothing can stay, and no API tells its size. So the flags that set the two sizes are read.
 */
export const HEAP = oldGenerationSize()

function oldGenerationSize (): number {
  const { heap_size_limit: total } = getHeapStatistics()
  const oldSpace = sizeFlag('max-old-space-size')
  if (oldSpace !== undefined) return Math.min(oldSpace, total)
  // The young generation is three semi-spaces, each rounded up to a power of two.
  const semiSpace = sizeFlag('max-semi-space-size')
  if (semiSpace !== undefined) return total - 3 * 2 ** Math.ceil(Math.log2(semiSpace))
  // On a small machine V8 takes smaller semi-spaces.
  return Math.max(total - 3 * DEFAULT_SEMI_SPACE, total / 2)
}

/** In bytes. The last mention counts, and 0 leaves the choice to V8. */
function sizeFlag (name: string): number | undefined {
  const flags = [process.env.NODE_OPTIONS, ...process.execArgv].join(' ').replaceAll('_', '-')
  const mentions = [...flags.matchAll(new RegExp(`-${name}="?(\\d+)`, 'g'))]
  return Number(mentions.at(-1)?.[1]) * MIB || undefined
}
