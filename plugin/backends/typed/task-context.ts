import type { HandedOff, TypedContext } from '../../../types/typed.js'
import { INTERNAL_MESSAGE } from '../../protocol/codes.js'
import type { JsonObject } from '../../protocol/json.js'
import type { Call } from '../../sessions/call.js'
import type { TaskRun } from '../../tasks/run.js'
import { HandlerContext } from './context.js'
import { type Answer, questionOf, readAnswer } from './form.js'
import { FixedResult } from './results.js'
import { normalize } from '../../schema/normalize.js'

/** One run of a handler inside a task. Its call has been answered already. */
export class TaskContext extends HandlerContext {
  /** How often each question has been put in this run, so that a repeat gets its own answer. */
  readonly #counts = new Map<string, number>()

  /** `answers` are of all runs, since a returned `input_required` makes the handler run again. */
  constructor (
    call: Call,
    private readonly run: TaskRun,
    private readonly answers: Map<string, Promise<JsonObject>>,
    private readonly retry: Pick<TypedContext, 'inputResponses' | 'requestState'>
  ) {
    super(call)
  }

  override get inputResponses (): JsonObject | undefined {
    return this.retry.inputResponses
  }

  override get requestState (): string | undefined {
    return this.retry.requestState
  }

  override get signal (): AbortSignal {
    return this.run.signal
  }

  override get progress (): TypedContext['progress'] {
    return (progress, total, message) =>
      this.run.status(message ?? (total === undefined ? `${progress}` : `${progress} of ${total}`))
  }

  override get handOff (): TypedContext['handOff'] {
    return async (enqueue) => {
      // In the other order, a crash between the two would leave a task that nobody works on.
      await enqueue(this.run.taskId)
      await this.run.handOff()
      return new FixedResult({}) as unknown as HandedOff
    }
  }

  override explain (error: unknown): string {
    // A handler that stops because its signal told it to has not failed.
    return this.signal.aborted ? INTERNAL_MESSAGE : super.explain(error)
  }

  protected override async ask (message: string, schemaOrUrl: object | string): Promise<Answer> {
    const params = questionOf(message, schemaOrUrl, this.revision)
    const question = JSON.stringify(params)
    const count = (this.#counts.get(question) ?? 0) + 1
    this.#counts.set(question, count)
    const key = `${count}:${question}`
    const form = params.mode === 'url' ? undefined : normalize(schemaOrUrl as object)
    const pending = this.answers.get(key) ??
      this.run.requireInput({ elicit: { method: 'elicitation/create', params } }, form)
    this.answers.set(key, pending)
    return readAnswer((await pending).elicit as Answer, schemaOrUrl, this.revision)
  }
}
