import t from 'tap'
import { guarded, startIssuer } from '../support/issuer.js'

t.test('only the latest 2,000 tokens are remembered', async (t) => {
  const issuer = await startIssuer(t)
  const { status, seen } = await guarded({ issuer: issuer.url })
  const token = await issuer.sign()
  /** A remembered token gives the very same `mcpAuth`. */
  const present = async () => await status(token) === 200 && seen.at(-1)
  const first = await present()
  await Promise.all(Array.from({ length: 1999 }, async (_, jti) => status(await issuer.sign({ jti }))))
  t.equal(await present(), first)
  await status(await issuer.sign({ jti: 'last' }))
  t.not(await present(), first)
})
