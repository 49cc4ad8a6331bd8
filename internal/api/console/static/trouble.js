// The states of rules and sinks, and which of them need attention.

import { plural, secondsSince } from './format.js';

const failsNow = (item) => item.dead_letters > 0 && secondsSince(item.last_error_at) < 60;

export function ruleState(rule) {
  if (!rule.enabled) return 'disabled';
  if (rule.paused) return 'paused';
  return failsNow(rule) ? 'failing' : 'on';
}

export function sinkState(sink) {
  if (sink.paused) return 'paused';
  return sink.state === 'ok' && failsNow(sink) ? 'refusing' : sink.state;
}

const tones = { on: 'good', ok: 'good', current: 'good', reading: 'good', disabled: 'muted', unheard: 'muted', held: 'bad', gap: 'bad', failing: 'bad', refusing: 'bad', missing: 'bad', stale: 'bad' };

export const toneOf = (state) => tones[state] ?? 'warn';

/** Is the higher, the more an item needs attention. */
export const urgency = (state, letters = 0) => ({ bad: 3, warn: 2 })[toneOf(state)] ?? Math.sign(letters);

/** Returns lists of notices. Those of one list are alike, and there may be thousands. */
export function troubleNotices({ rules, sinks, dead_letters: letters }) {
  const notice = (tone, title, text, target) => ({ tone, title, text, target, more: [] });
  const ofLetters = (item, what, isNow, now, earlier) => notice(isNow ? 'bad' : 'warn', `The ${what} ${item.name} ${isNow ? now : earlier}`,
    [plural(item.dead_letters, 'dead letter'), item.last_error].filter(Boolean).join('. Last error: '), '#letters');
  // A rule's count includes the actions that a sink refused.
  const haveRulesFailed = letters > sinks.reduce((sum, sink) => sum + sink.dead_letters, 0);
  const what = (rule) => (rule.kind === 'channel' ? 'channel' : 'rule');
  return [
    sinks.filter((s) => s.state !== 'ok' && !s.paused).map((s) => notice(toneOf(s.state), `The sink ${s.name} is ${s.state}`, s.last_error ?? '', '#sinks')),
    sinks.filter((s) => s.dead_letters > 0).map((s) => ofLetters(s, 'sink', sinkState(s) === 'refusing', 'is refusing actions', 'has refused actions')),
    rules.filter((r) => haveRulesFailed && r.failed > 0 && r.dead_letters > 0).map((r) => ofLetters(r, what(r), failsNow(r), 'is failing', 'has failed')),
    rules.filter((r) => ruleState(r) === 'paused').map((r) => notice('warn', `The ${what(r)} ${r.name} is paused`, 'It misses what happens meanwhile.', `#${what(r)}s`)),
    sinks.filter((s) => s.paused).map((s) => notice('warn', `The sink ${s.name} is paused`, `${plural(s.queued, 'action')} queued`, '#sinks')),
  ];
}
