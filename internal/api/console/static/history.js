import { get } from './api.js';
import { Chart } from './chart.js';
import { byId } from './dom.js';
import { bytes, compact, span } from './format.js';

const kept = 300_000;
const maxGap = 5000;
const throughput = new Chart(byId('throughput'), 'Writes, transactions and actions per second', [{ format: compact, least: 2 }]);
const lag = new Chart(byId('lag'), 'Lag in seconds and in bytes', [{ format: span, least: 1 }, { format: bytes, least: 1 << 16, isBytes: true }]);
let samples = [];

/** The mean of the last few seconds. */
export function recent(name) {
  const last = samples.slice(-5).filter((sample) => name in sample);
  return last.reduce((sum, sample) => sum + Number(sample[name]), 0) / (last.length || 1);
}

export async function refreshHistory() {
  for (const sample of (await get('history', { after: samples.at(-1)?.time })).samples) {
    sample.at = Date.parse(sample.time);
    // No line is drawn across the time when the daemon was away.
    if (sample.at - samples.at(-1)?.at > maxGap) samples.push({ at: sample.at - 1 });
    samples.push(sample);
  }
  samples = samples.filter((sample) => sample.at > samples.at(-1).at - kept);
  const times = samples.map((sample) => sample.at);
  const of = (name) => samples.map((sample) => sample[name]);
  throughput.set({ times, series: ['writes', 'transactions', 'actions'].map((name, colour) => ({ name, colour, values: of(name), filled: !colour })) });
  lag.set({
    times,
    series: [{ name: 'time', colour: 2, values: of('lag_seconds') }, { name: 'log', colour: 0, axis: 1, values: of('lag_bytes'), filled: true }],
  });
}
