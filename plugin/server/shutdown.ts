import type { Http2Session } from 'node:http2'
import type { Socket } from 'node:net'
import type { FastifyInstance } from 'fastify'
import { InvalidOption } from '../options/errors.js'

/** How long the last bytes of responses get to leave, once the grace time is over. */
export const FLUSH_MS = 500

/** What closes with each app, by its HTTP server, which all of its contexts share. */
const closersByServer = new WeakMap<object, Array<() => Promise<void>>>()

/** Fastify stops waiting for a `preClose` hook after `pluginTimeout`, and skips those behind it. */
export function resolveGrace (leg: FastifyInstance, shutdownGrace: number | undefined): number {
  const limit = leg.initialConfig.pluginTimeout || Infinity
  if (shutdownGrace === undefined) return Math.min(5000, limit / 2)
  if (shutdownGrace + FLUSH_MS < limit) return shutdownGrace
  throw new InvalidOption(`"shutdownGrace" must be over ${FLUSH_MS} ms below Fastify's ` +
    `pluginTimeout (${limit}). Raise that too.`)
}

/**
 * Runs `close` when the app closes. Fastify runs its hooks one after another, so a single hook
 * closes all endpoints side by side, and their grace times overlap.
 */
export function onShutdown (leg: FastifyInstance, close: () => Promise<void>): void {
  const known = closersByServer.get(leg.server)
  if (known !== undefined) {
    known.push(close)
    return
  }
  const closers = [close]
  closersByServer.set(leg.server, closers)
  const closeHttp2 = leg.initialConfig.http2 ? watchHttp2(leg) : undefined
  // By `onClose`, Fastify is already waiting for the streams to end.
  leg.addHook('preClose', async () => {
    await Promise.all(closers.map((closeOne) => closeOne()))
    closeHttp2?.()
  })
}

/** Returns what ends the app's HTTP/2 connections, each as soon as its streams have ended. */
function watchHttp2 ({ server }: FastifyInstance): () => void {
  const sessions = new Set<Http2Session>()
  const sockets = new Set<Socket>()
  const watchSocket = (socket: Socket): void => {
    sockets.add(socket.once('close', () => sockets.delete(socket)))
  }
  server.on('connection', watchSocket).on('secureConnection', watchSocket)
  server.on('session', (session: Http2Session) => {
    sessions.add(session.once('close', () => sessions.delete(session)))
  })
  return () => {
    // Node then waits for the client to close its side too, which a silent one never does.
    for (const socket of sockets) {
      socket.once('finish', () => setTimeout(() => socket.destroy(), FLUSH_MS).unref())
    }
    // Before Node 24, an idle session keeps the server from closing.
    for (const session of sessions) session.close()
  }
}
