export function quantile (values, share) {
  const sorted = values.toSorted((a, b) => a - b)
  const position = (sorted.length - 1) * share
  return sorted[Math.floor(position)] + (sorted[Math.ceil(position)] - sorted[Math.floor(position)]) * (position % 1)
}

/**
 * The median, and an interval that holds the true one with at least 95% confidence. Each value falls below the true
 * median as a fair coin falls heads, so the binomial distribution says how many may be cut from each end.
 * It takes six values or more.
 */
export function medianWithInterval (values) {
  const sorted = values.toSorted((a, b) => a - b)
  const count = sorted.length
  let cut = -1
  for (let heads = 0, chance = 0.5 ** count, tail = chance; tail <= 0.025; tail += chance) {
    cut = heads++
    chance *= (count - heads + 1) / heads
  }
  if (cut < 0) throw new Error(`${count} values are too few for an interval.`)
  return { median: quantile(sorted, 0.5), low: sorted[cut], high: sorted[count - 1 - cut] }
}
