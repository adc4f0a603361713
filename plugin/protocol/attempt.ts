import { isThenable } from './json.js'

/**
 * Runs `work`, and then `onValue`. If either fails, it runs `onError`. There is no promise in
 * between unless `work` returns one, so a handler that answers at once costs none.
 */
export function attempt<Result> (
  work: () => unknown, onValue: (value: unknown) => Result, onError: (error: unknown) => Result
): Result | Promise<Result> {
  try {
    const value = work()
    return isThenable(value) ? finish(value, onValue, onError) : onValue(value)
  } catch (error) {
    return onError(error)
  }
}

async function finish<Result> (
  pending: unknown, onValue: (value: unknown) => Result, onError: (error: unknown) => Result
): Promise<Result> {
  try {
    return onValue(await pending)
  } catch (error) {
    return onError(error)
  }
}

/** Like `then`, with no promise in between unless `value` is one. */
export function andThen<Value, Result> (
  value: Value | PromiseLike<Value>, next: (value: Value) => Result | Promise<Result>
): Result | Promise<Result> {
  return isThenable(value) ? Promise.resolve(value as PromiseLike<Value>).then(next) : next(value)
}
