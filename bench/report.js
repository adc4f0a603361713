import { quantile } from './measure.js'

const median = (slices, field) => quantile(slices.map((slice) => slice[field]), 0.5)
const figure = (value, digits = 0) => Number.isNaN(value) ? '' : value.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits })

/** In requests for each second of server CPU, so that above 1 is better. */
function compare (slices, [ours, against, must, aim]) {
  const ratios = slices[ours].map(({ cpu }, index) => slices[against][index].cpu / cpu)
  const [low, middle, high] = [0.25, 0.5, 0.75].map((share) => quantile(ratios, share))
  const goals = Object.entries({ must, aim }).filter(([, goal]) => goal).map(([kind, goal]) => `${kind} ${goal}: ${middle >= goal ? 'met' : 'missed'}`)
  const digits = middle < 5 ? 2 : 1
  return `**${figure(middle, digits)}** × ${against} (${figure(low, digits)} to ${figure(high, digits)})${goals.map((goal) => `, ${goal}`).join('')}`
}

export function table (results) {
  const rows = results.flatMap(({ scenario, slices }) => Object.entries(slices).map(([name, own], index) => [
    index === 0 ? scenario.name : '',
    name,
    figure(median(own, 'rate')),
    figure(median(own, 'cpu'), 1),
    figure(median(own, 'p99'), 1),
    figure(median(own, 'rss') / 2 ** 20),
    figure(own.reduce((sum, { non2xx }) => sum + non2xx, 0)),
    scenario.ratios.filter(([ours]) => ours === name).map((ratio) => compare(slices, ratio)).join('; ')
  ]))
  const head = ['Scenario', 'Contender', 'req/s', 'CPU µs', 'p99 ms', 'RSS MiB', 'non-2xx', 'Paired ratio (quartiles)']
  const all = [head, ['---', '---', '--:', '--:', '--:', '--:', '--:', '---'], ...rows]
  const widths = head.map((_, column) => column === head.length - 1 ? 0 : Math.max(...all.map((row) => row[column].length)))
  return all.map((row) => `| ${row.map((cell, column) => column < 2 ? cell.padEnd(widths[column]) : cell.padStart(widths[column])).join(' | ')} |`).join('\n')
}

export function chart (slices, names) {
  const costs = names.map((name) => median(slices[name], 'cpu'))
  const bars = names.map((name, index) => {
    const [y, width] = [40 + index * 26, Math.round(costs[index] / Math.max(...costs) * 380)]
    return `<text x="126" y="${y + 14}" text-anchor="end">${name}</text>` +
      `<rect x="134" y="${y}" width="${width}" height="18" fill="${/legs?$/.test(name) ? '#2a6fb0' : '#9aa3ab'}"/>` +
      `<text x="${140 + width}" y="${y + 14}">${figure(costs[index])} µs</text>`
  })
  return `<svg xmlns="http://www.w3.org/2000/svg" width="590" height="${46 + names.length * 26}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-weight="bold">Server CPU for one small modern tools/call (less is better)</text>
${bars.join('\n')}
</svg>
`
}
