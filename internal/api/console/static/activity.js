import { get } from './api.js';
import { byId, disclosure, el, jsonBlock, show, syncList } from './dom.js';
import { clock, count, plural } from './format.js';
import { spell } from './json.js';
import { searchFor } from './search.js';

const kept = 200; // of all entries, and as many again that match the filter
const maxShown = 50; // without a filter
const maxChanges = 3; // until the entry is opened
const opTones = { insert: 'good', update: 'warn', delete: 'bad', truncate: 'bad' };
const [list, filter, hold] = ['entries', 'activity-filter', 'activity-hold'].map(byId);
let entries = []; // newest first; one with a mark stands for those that are missing
let held = null; // the entries as they were when the activity was held
let after = '';
let epoch;
let sampled = false;

function changeLine({ op, schema, table, key, old, new: now, changed }) {
  const row = now ?? old ?? {};
  const cells = changed.length // an update has none if its old row is not known
    ? changed.map((name) => (name in now
      ? el('span', el('span.muted', `${name} `), el('del', spell(old[name])), ` → ${spell(now[name])}`)
      : el('span.muted', `${name} (not shown)`)))
    : Object.keys(row).filter((name) => !(key && name in key)).map((name) => el('span', el('span.muted', `${name} `), spell(row[name])));
  return el('p.mono', el(`span.op.${opTones[op]}`, op), el('span', el('span.muted', `${schema}.`), el('b', table)), key && el('span', Object.values(key).map((part) => spell(part)).join(', ')), cells);
}

const routeOf = ({ rule, sink, emit }) => `${rule} → ${sink ?? `event ${emit}`}`;

function gistOf({ request, data, key }) {
  if (data === undefined) return request ?? (key ? spell(key) : '');
  return request ? `${request} ${spell(data)}` : spell(data);
}

function firingLines({ actions, more_actions: more }) {
  const byRoute = Map.groupBy(actions, routeOf);
  return [...byRoute].map(([route, sent]) => el('p', el('span.badge.accent', route), el('span.muted.mono', sent.length > 1 ? `× ${sent.length}${more > 0 ? '+' : ''}` : gistOf(sent[0]))));
}

function failureLines({ failures = [], more_failures: more = 0 }) {
  return [...Map.groupBy(failures, (failure) => failure.rule)].map(([rule, [first, ...others]]) => el('p',
    el('span.badge.bad', `${rule} failed`), others.length > 0 && el('span.muted.mono', `× ${others.length + 1}${more > 0 ? '+' : ''}`), el('span.bad', first.cause)));
}

function view(entry) {
  if (entry.mark) return { element: el('li.gap', entry.mark) };
  const { kind, changes, actions, failures = [], more_failures: moreFailures = 0 } = entry;
  const failed = failures.length + moreFailures;
  const isTransaction = kind === 'transaction';
  const sent = actions.length + entry.more_actions;
  const unshown = changes.length - maxChanges;
  const outcome = [sent > 0 && plural(sent, 'action'), failed > 0 && plural(failed, 'dead letter')].filter(Boolean).join(', ');
  const summary = [
    el('p.head.muted', el('span', clock(entry.time)), el('span', isTransaction ? plural(entry.writes, 'write') : kind),
      entry.skipped > 0 && el('span', `after ${count(entry.skipped)} unrecorded`), el(failed ? 'span.bad' : 'span', outcome || 'no action')),
    ...changes.slice(0, maxChanges).map(changeLine),
    entry.more_changes ? el('p.muted', 'and more') : unshown > 0 && el('p.muted', `and ${count(unshown)} more`),
    isTransaction && entry.writes > 0 && !changes.length && !entry.more_changes && el('p.muted', 'No net effect'),
    ...firingLines(entry),
    ...failureLines(entry),
  ];
  const details = disclosure(summary, () => [
    isTransaction && el('p.muted.mono', [entry.txid && `transaction ${entry.txid}`, entry.position].filter(Boolean).join(' · ')),
    entry.skipped > 0 && el('p.muted', `${plural(entry.skipped, 'transaction')} just before this one went unrecorded.`),
    ...changes.map(jsonBlock),
    entry.more_changes && el('p.muted', 'The rest of the net effect is not recorded.'),
    ...actions.map(jsonBlock),
    entry.more_actions > 0 && el('p.muted', `And ${plural(entry.more_actions, 'more action')}.`),
    ...failures.map(({ rule, key, cause }) => el('p.bad', `${rule}${key ? ` on ${key}` : ''}: ${cause}`)),
    moreFailures > 0 && el('p.muted', `And ${plural(moreFailures, 'more dead letter')}.`),
  ]);
  details.addEventListener('toggle', () => details.open && setHeld(true)); // or it would scroll away
  return { element: el('li', details) };
}

/** What an entry shows, but for its time and its counts. */
function wordsOf({ kind, changes, actions, failures = [] }) {
  return [
    kind === 'transaction' ? '' : kind,
    ...changes.map((change) => `${change.op} ${change.schema}.${change.table} ${spell([change.old, change.new].filter(Boolean))}`),
    ...actions.map((action) => `${routeOf(action)} ${action.key ?? ''} ${gistOf(action)}`),
    ...failures.map(({ rule, key = '', cause }) => `${rule} failed ${key} ${cause}`),
  ].join(' ');
}

/** A mark stays under any filter, since what is missing might have matched. */
function matching(all) {
  const test = searchFor(filter.value);
  return all.filter((entry) => entry.mark || test(entry.words));
}

function draw() {
  const wanted = filter.value.trim();
  const matches = matching(held ?? entries);
  syncList(list, matches.slice(0, wanted ? kept : maxShown), (entry) => entry.id, view);
  const note = byId('activity-note');
  show(note, held ? 'held' : sampled ? 'a sample' : '');
  note.title = sampled && !held ? 'More is happening than the activity records.' : '';
  show(hold, held ? 'Follow' : 'Hold', held ? 'primary' : '');
  show(byId('activity-empty'), wanted ? 'Nothing recent matches.' : 'Transactions and firings appear here while this page is open.');
  byId('activity-empty').hidden = matches.some((entry) => !entry.mark);
}

function setHeld(holds) {
  held = holds ? held ?? entries : null;
  draw();
}

/** Calls onNewRules after a reload or a restart. */
export async function refreshActivity(onNewRules) {
  const page = await get('feed', { after });
  const gaps = (page.gaps ?? []).map((id) => ({ id: `${id}.5`, mark: 'Not recorded here: the page was hidden, or fell behind.' }));
  const fresh = [...page.entries.map((entry) => ({ ...entry, words: wordsOf(entry) })), ...gaps].sort((a, b) => b.id - a.id);
  if (epoch !== undefined && epoch !== page.epoch) {
    entries = entries.length ? [{ id: page.epoch, mark: 'The rules were loaded anew, which clears the activity.' }] : [];
    held = null;
    onNewRules();
  }
  const all = [...fresh, ...entries].filter((entry, i, merged) => !(entry.mark && merged[i + 1]?.mark));
  const wanted = new Set(matching(all).slice(0, kept));
  [after, epoch, sampled, entries] = [page.next, page.epoch, page.sampled, all.filter((entry, i) => i < kept || wanted.has(entry))];
  draw();
}

hold.addEventListener('click', () => setHeld(!held));
filter.addEventListener('input', draw);
