import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { freePort, launch } from './process.js'

/** Starts examples/nginx.conf. Returns its endpoint's URL, and the sockets on which it expects two instances. */
export async function startNginx (t) {
  // The path of a socket must be short, which that of `t.testdir()` is not.
  const folder = await mkdtemp(`${tmpdir()}/nginx-`)
  t.teardown(() => rm(folder, { recursive: true, force: true }))
  const port = await freePort()
  const example = await readFile('examples/nginx.conf', 'utf8')
  await writeFile(`${folder}/nginx.conf`, example.replace(':3000', `:${port}`).replaceAll('unix:/tmp/', `unix:${folder}/`))
  await launch(t, 'nginx', ['-p', folder, '-c', `${folder}/nginx.conf`], /getrlimit/)
  return { url: `http://127.0.0.1:${port}/mcp`, sockets: [1, 2].map((number) => `${folder}/mcp-${number}.sock`) }
}
