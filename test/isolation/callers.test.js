import t from 'tap'
import { checkIsolation } from './property.js'
import { serve, SERVERS } from './servers.js'

for (const kind of Object.keys(SERVERS)) {
  t.test(`${kind}: each caller gets what is theirs, and sees and causes nothing else`, async (t) => {
    await t.resolves(checkIsolation(await serve(t, kind)))
  })
}
