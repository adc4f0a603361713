// node bench/soak/run.js [part of a trial's name]
import { startChild } from '../child.js'
import { abandonedSessions, deafReaders, droppedStreams, IDLE_TIMEOUT } from './leftovers.js'
import { cutOffUploads, limits } from './limits.js'
import { manyTypedSessions } from './many-sessions.js'
import { mixedRequests } from './mixed.js'
import { heavySessions, listenStreamSize } from './small-heap.js'
import { abandonedTasks } from './tasks.js'

const HEAP_CAP_MIB = 512
const TRIALS = {
  'mixed requests': mixedRequests,
  'abandoned sessions': abandonedSessions,
  'dropped streams': droppedStreams,
  'readers that never read': deafReaders,
  limits,
  'cut-off uploads': cutOffUploads,
  'heavy sessions': heavySessions,
  'abandoned tasks': abandonedTasks,
  'many typed sessions': manyTypedSessions,
  'size of a listen stream': listenStreamSize
}

setTimeout(() => { throw new Error('The soak run took over 20 minutes.') }, 20 * 60_000).unref()
console.log(`Node ${process.versions.node}, one server under a heap cap of ${HEAP_CAP_MIB} MiB`)
const server = await startChild('soak/server.js', { idleTimeout: IDLE_TIMEOUT }, ['--expose-gc', `--max-old-space-size=${HEAP_CAP_MIB}`])
try {
  for (const [name, trial] of Object.entries(TRIALS).filter(([name]) => name.includes(process.argv[2] ?? ''))) {
    console.log(name)
    await trial(server)
  }
} finally {
  await server.stop()
}
