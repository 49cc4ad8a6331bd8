// The members of a cluster.

import { byId, el, show } from './dom.js';
import { plural, secondsSince, span } from './format.js';
import { table, textColumn } from './table.js';

const slow = 10; // seconds of lag

/** A standby answers if no active member does, and knows nothing of rules or sinks. */
export const isFromStandby = ({ cluster, source }) => Boolean(cluster) && source.state === 'standby';

/** Calls add(tone, title, text, target) for what needs attention. */
export function noticeMembers({ members }, add) {
  const standbys = members.filter((member) => member.role !== 'active');
  if (standbys.length < members.length && !standbys.some((member) => member.ready)) {
    add('warn', 'No standby is ready', standbys.length ? 'Nothing can take over from the active member yet.' : 'Start another member with the same config.', '#members');
  }
  for (const { id, ready, cause, other_rules: otherRules, lag_seconds: lag } of standbys.filter((member) => member.role === 'standby')) {
    if (!ready) add('warn', `The standby ${id} is not ready`, cause ?? '', '#members');
    else if (otherRules) add('warn', `The standby ${id} has other rules`, 'If it takes over, those of its own config come into force.', '#members');
    else if (lag >= slow) add('warn', `The standby ${id} is behind`, `by ${span(lag)}, so a takeover would take longer`, '#members');
  }
}

const roleOf = ({ role, progress = 0 }) => (role === 'rebuilding' ? `rebuilding ${Math.floor(100 * progress)}%` : role);
const toneOf = ({ role, ready }) => (!ready ? 'warn' : role === 'active' ? 'good' : 'accent');

/** A name, with the cause of its trouble below it. */
export function causeView(name) {
  const why = el('div.cause.warn');
  const update = ({ cause = '' }) => {
    why.title = cause;
    show(why, cause);
  };
  return { element: el('div', name, why), update };
}

const showTable = table(byId('members'), {
  title: 'Members',
  empty: '',
  keyOf: (member) => member.id,
  wordsOf: (member) => `${member.id} ${member.role}`,
  columns: [
    { title: 'Name', style: '', create: ({ id }) => causeView(id) },
    textColumn('Role', '', (member) => [roleOf(member), `badge ${toneOf(member)}`]),
    textColumn('Ready', '', ({ ready }) => (ready ? 'yes' : ['no', 'warn'])),
    textColumn('Address', 'minor', ({ url }) => [url ?? '–', 'muted']),
    textColumn('For', 'number.minor', ({ since }) => [since ? span(secondsSince(since)) : '–', 'muted']),
    textColumn('Lag', 'number', ({ role, lag_seconds: lag }) => (role === 'active' ? ['–', 'muted'] : [span(lag), lag >= slow ? 'warn' : ''])),
    textColumn('Unread', 'number.minor', ({ role, lag_records: unread }) => [role === 'active' ? '–' : plural(unread, 'record'), 'muted']),
  ],
});

export function showMembers({ cluster }) {
  showTable(cluster?.members ?? []);
  byId('members').hidden = !cluster;
}
