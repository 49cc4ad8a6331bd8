import { get, pathOf, poll } from './api.js';
import { Chart } from './chart.js';
import { byId, show, syncOptions } from './dom.js';
import { labelsOf } from './labels.js';

const maxSeries = 6;
const [ruleChoice, valueChoice] = [byId('window-rule'), byId('window-value')];
const chart = new Chart(byId('window-chart'), "The window rule's recent results");
let windows = [];
let results = [];
let colours = new Map();

const isWindow = (rule) => ['window', 'trailing', 'standing'].includes(rule.kind);

export function showWindows(rules) {
  const first = !windows.length;
  windows = rules.filter(isWindow);
  byId('windows').hidden = !windows.length;
  syncOptions(ruleChoice, windows.map((rule) => rule.name));
  if (first && windows.length) refresh();
}

/** A group keeps its colour for as long as it is plotted. */
function colourSeries(series) {
  colours = new Map([...colours].filter(([name]) => series.some((s) => s.name === name)));
  for (const s of series) {
    const taken = [...colours.values()];
    if (!colours.has(s.name)) colours.set(s.name, [...Array(maxSeries).keys()].find((colour) => !taken.includes(colour)));
    s.colour = colours.get(s.name);
  }
  return series.sort((a, b) => a.colour - b.colour);
}

function draw(empty = 'No results since the daemon started') {
  syncOptions(valueChoice, [...new Set(results.flatMap((at) => at.groups.flatMap((group) => Object.keys(group.values))))].sort());
  valueChoice.hidden = !valueChoice.length;
  const kind = windows.find((rule) => rule.name === ruleChoice.value)?.kind;
  const byKey = new Map();
  results.forEach((at, i) => {
    for (const { key, values } of at.groups) {
      if (!byKey.has(key)) byKey.set(key, { name: key || valueChoice.value, values: results.map(() => undefined) });
      const series = byKey.get(key);
      // A standing aggregate holds until it fires again, unless that firing may be among the omitted.
      const unknown = results.findIndex((later, j) => j > i && later.omitted);
      series.values.fill(values[valueChoice.value], i, kind !== 'standing' ? i + 1 : unknown < 0 ? results.length : unknown);
      [series.lastAt, series.last] = [i, Number(values[valueChoice.value] ?? -Infinity)];
    }
  });
  const series = [...byKey.values()].sort((a, b) => (kind === 'window' && b.lastAt - a.lastAt) || b.last - a.last).slice(0, maxSeries);
  for (const [i, label] of labelsOf(series.map((s) => s.name)).entries()) series[i].label = label;
  show(byId('window-note'), byKey.size > maxSeries || results.some((at) => at.omitted) ? 'some groups' : '');
  const sparse = results.every((at) => at.groups.length === 1); // as of sessions, which each end at a time of their own
  chart.set({ times: results.map((at) => Date.parse(at.time)), series: colourSeries(series), exact: true, sparse, steps: kind === 'standing', empty });
}

const refresh = poll(2000, async () => {
  const name = ruleChoice.value;
  const before = results;
  const reply = name && (await get(pathOf('rules', name, 'results')));
  if (reply && results === before) { // or they have been forgotten meanwhile
    results = reply.results;
    draw();
  }
});

export function forgetResults() {
  results = [];
  draw('Loading…');
  refresh();
}

valueChoice.addEventListener('change', () => draw());
ruleChoice.addEventListener('change', forgetResults);
