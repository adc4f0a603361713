import { sleep, until } from '../../test/support/http.js'
import { startChild } from '../child.js'

const FLAGS = ['--expose-gc', '--max-old-space-size=512']

/** The instances of whole-server.js, behind a balancer that keeps sending to one until it has ended. */
export class Fleet {
  instances = []
  crashes = []
  /** Rises when an instance is signalled and when it has been replaced, so it is odd in between. */
  epoch = 0
  #turn = 0

  constructor (options) {
    this.options = options
    this.isCluster = options.redisPort !== undefined
  }

  async add () {
    const instance = await startChild('soak/whole-server.js', this.options, FLAGS)
    this.instances.push(instance)
    instance.exited.then(([code, signal]) => {
      this.instances = this.instances.filter((other) => other !== instance)
      const isAsAsked = instance.signal === 'SIGKILL' ? signal === 'SIGKILL' : instance.signal && code === 0
      if (!isAsAsked) this.crashes.push(code ?? signal)
    })
  }

  async pick () {
    await until(() => this.instances.length > 0, 60_000)
    // An irrational step keeps a visit's requests from falling into step with the rotation.
    return this.instances[Math.floor((this.#turn++ * Math.SQRT2) % 1 * this.instances.length)].origin
  }

  /** Ends the oldest instance, and starts another. */
  async restart (signal) {
    const [instance] = this.instances
    this.epoch++
    instance.signal = signal
    const hasEnded = await Promise.race([instance.stop(signal), sleep(20_000, false, { ref: false })])
    if (!hasEnded) await instance.stop('SIGKILL')
    await this.add()
    // A killed instance's lease lasts five of the cluster's timeouts.
    if (this.isCluster && signal === 'SIGKILL') await sleep(5000)
    this.epoch++
  }

  wasTroubledSince (epoch) {
    return epoch % 2 === 1 || this.epoch !== epoch
  }

  stop () {
    return Promise.all(this.instances.map((instance) => instance.stop(instance.signal = 'SIGKILL')))
  }
}
