import { get } from './api.js';
import { byId, disclosure, el, jsonBlock, show, syncList } from './dom.js';
import { clock, count, plural } from './format.js';
import { spell } from './json.js';

const kept = 200;
const maxShown = 50;
const maxChanges = 3; // until the entry is opened
const opTones = { insert: 'good', update: 'warn', delete: 'bad', truncate: 'bad' };
const [list, filter, hold] = ['entries', 'feed-filter', 'feed-hold'].map(byId);
let entries = []; // newest first
let held = null; // the entries as they were when the feed was held
let after = '';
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

function firingLines({ actions, more_actions: more }) {
  const byRoute = Map.groupBy(actions, (action) => `${action.rule} → ${action.sink ?? `event ${action.emit}`}`);
  return [...byRoute].map(([route, sent]) => el('p', el('span.badge.accent', route), el('span.muted.mono', sent.length > 1 ? `× ${sent.length}${more > 0 ? '+' : ''}` : spell(sent[0].data ?? sent[0].key))));
}

function view(entry) {
  const { kind, changes, actions } = entry;
  const isTransaction = kind === 'transaction';
  const sent = actions.length + entry.more_actions;
  const unshown = changes.length - maxChanges;
  const summary = [
    el('p.head.muted', el('span', clock(entry.time)), el('span', isTransaction ? plural(entry.writes, 'write') : kind), el('span', sent ? plural(sent, 'action') : 'no action')),
    ...changes.slice(0, maxChanges).map(changeLine),
    entry.more_changes ? el('p.muted', 'and more') : unshown > 0 && el('p.muted', `and ${count(unshown)} more`),
    isTransaction && entry.writes > 0 && !changes.length && !entry.more_changes && el('p.muted', 'No net effect'),
    ...firingLines(entry),
  ];
  const details = disclosure(summary, () => [
    isTransaction && el('p.muted.mono', [entry.txid && `transaction ${entry.txid}`, entry.position].filter(Boolean).join(' · ')),
    entry.skipped > 0 && el('p.muted', `${plural(entry.skipped, 'transaction')} just before this one went unrecorded.`),
    ...changes.map(jsonBlock),
    entry.more_changes && el('p.muted', 'The rest of the net effect is not recorded.'),
    ...actions.map(jsonBlock),
    entry.more_actions > 0 && el('p.muted', `And ${plural(entry.more_actions, 'more action')}.`),
  ]);
  details.addEventListener('toggle', () => details.open && setHeld(true)); // or it would scroll away
  return { element: el('li', details) };
}

const wordsOf = ({ changes, actions }) => spell([changes.map(({ schema, table }) => `${schema}.${table}`), changes, actions]).toLowerCase();

function draw() {
  const wanted = filter.value.trim().toLowerCase();
  const matches = (held ?? entries).filter((entry) => !wanted || wordsOf(entry).includes(wanted));
  syncList(list, matches.slice(0, maxShown), (entry) => entry.id, view);
  const note = byId('feed-note');
  show(note, held ? 'held' : sampled ? 'a sample' : '');
  note.title = sampled && !held ? 'More is happening than the feed records.' : '';
  show(hold, held ? 'Follow' : 'Hold', held ? 'primary' : '');
  show(byId('feed-empty'), wanted ? 'Nothing recent matches.' : 'Transactions and firings appear here while this page is open.');
  byId('feed-empty').hidden = matches.length > 0;
}

function setHeld(holds) {
  held = holds ? held ?? entries : null;
  draw();
}

export async function refreshFeed() {
  const page = await get('feed', { after });
  [after, sampled, entries] = [page.next, page.sampled, [...page.entries.reverse(), ...entries].slice(0, kept)];
  draw();
}

hold.addEventListener('click', () => setHeld(!held));
filter.addEventListener('input', draw);
