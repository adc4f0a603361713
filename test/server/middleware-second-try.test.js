import t from 'tap'
import { checkEveryLeg } from '../support/eras.js'
import { send } from '../support/http.js'
import { text } from '../support/messages.js'

checkEveryLeg(t, {
  async 'each run gets the arguments as they were sent, whatever the last one did to them' (t, start) {
    const { url, server, call, probe } = await start()
    probe.run = ({ queue }) => text(queue.shift())
    server.use(async (_call, next) => await next() && next())
    t.strictSame((await send(url, call('run', { queue: ['first', 'second'] }))).last.result.content, text('first').content)
  }
})
