import { readFile, writeFile } from 'node:fs/promises'
import { freePort, launch } from './process.js'

/** Starts examples/nginx.conf in front of two instances, and returns its endpoint's URL. */
export async function startNginx (t, instances) {
  const ports = [await freePort(), ...instances.map(({ url }) => new URL(url).port)]
  const folder = t.testdir()
  await writeFile(`${folder}/nginx.conf`, (await readFile('examples/nginx.conf', 'utf8')).replace(/:300(\d)/g, (_, index) => `:${ports[index]}`))
  await launch(t, 'nginx', ['-p', folder, '-c', `${folder}/nginx.conf`], /getrlimit/)
  return `http://127.0.0.1:${ports[0]}/mcp`
}
