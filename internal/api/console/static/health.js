import { isFromStandby, noticeMembers } from './cluster.js';
import { byId, el, show, syncList } from './dom.js';
import { bytes, compact, count, plural, secondsSince, span } from './format.js';
import { recent } from './history.js';
import { shardNotices } from './shards.js';
import { troubleNotices } from './trouble.js';

const slow = 10; // seconds of lag
const maxNotices = 5;
const maxAlike = 2; // of more, the first stands for all

const worstFirst = (a, b) => (b.tone === 'bad') - (a.tone === 'bad');

/** Makes one notice of the warnings that differ only in their table. */
function warningNotices(warnings) {
  const notices = [];
  for (const { cause, remedy, like_previous: likePrevious } of warnings) {
    const notice = { tone: 'warn', title: cause, text: `Fix: ${remedy}`, more: [] };
    (likePrevious ? notices.at(-1).more : notices).push(notice);
  }
  return notices;
}

/** Lists what needs attention, worst first. */
function noticesOf(status) {
  const { source, reload, backfills, withheld, cluster, waiting_commands: waiting } = status;
  const notices = [];
  const add = (tone, title, text, target) => notices.push({ tone, title, text, target, more: [] });
  if (isFromStandby(status)) {
    add('bad', cluster.members.some(({ role }) => role === 'active') ? 'The active member does not answer' : 'No member is active', source.cause ?? '', '#members');
  } else if (source.state !== 'streaming') add(source.state === 'standby' ? 'warn' : 'bad', `Not reading the log: ${source.state}`, source.cause ?? '');
  else if (source.lag_seconds >= slow) add('warn', 'Behind the database', `by ${span(source.lag_seconds)}; timers and windows wait with it`);
  notices.push(...warningNotices(source.warnings ?? []));
  if (cluster) noticeMembers(cluster, add);
  if (reload.state && reload.state !== 'idle') add('warn', 'A change of rules is under way', reload.state.replace('_', ' '), '#progress');
  if (reload.error) add('bad', 'The last reload failed, so the previous rules are in force', reload.error);
  for (const alike of [shardNotices(status), ...troubleNotices(status)]) {
    alike.sort(worstFirst);
    notices.push(...(alike.length > maxAlike ? [{ ...alike[0], more: alike.slice(1) }] : alike));
  }
  for (const backfill of backfills.filter((b) => b.last_error)) add('warn', `The backfill of ${backfill.rule} is stuck`, backfill.last_error, '#progress');
  for (const { table, column, cause } of withheld) add('warn', `The column ${column} of ${table} is withheld`, cause);
  if (waiting > 0 && source.lag_seconds >= 1) add('warn', 'Requests are waiting', `${count(waiting)}, until the log is read up to them`);
  notices.sort(worstFirst);
  const rest = notices.splice(maxNotices);
  if (rest.length) notices.push({ tone: 'warn', title: 'Other problems', text: '', more: rest.flatMap((notice) => [notice, ...notice.more]) });
  return notices;
}

function tilesOf(status) {
  const { source, sinks } = status;
  const queued = sinks.reduce((sum, sink) => sum + sink.queued, 0);
  const held = status.rules.reduce((sum, rule) => sum + (rule.holding?.timers ?? 0), 0);
  return [
    ['Lag', span(source.lag_seconds), `${bytes(source.lag_bytes)} of log to read`, source.lag_seconds >= slow && 'warn'],
    ['Writes', `${compact(recent('writes'))} /s`, `${plural(source.transactions, 'transaction')} so far`],
    ['Actions', `${compact(recent('actions'))} /s`, `${plural(held, 'timer')} pending`],
    ['Queued', count(queued), `outbox ${bytes(status.outbox_bytes)} of ${bytes(status.max_outbox)}`, (status.outbox_bytes > 0.8 * status.max_outbox || status.disk_room_bytes === 0) && 'bad'],
    ['Retained log', bytes(source.retained_bytes), 'on the database server'],
    ['Memory', bytes(status.memory_bytes), `of ${bytes(status.max_memory)}`, status.memory_bytes > 1.05 * status.max_memory && 'warn'],
    ['Dead letters', count(status.dead_letters), status.dead_letters > 0 ? 'to retry or drop' : 'nothing has failed', status.dead_letters > 0 && 'warn'],
  ];
}

function wildcardsOf({ wildcards }) {
  if (!wildcards) return '';
  const { watched, new: fresh, left_out: leftOut } = wildcards;
  return [`${plural(watched, 'table')} by wildcard`, fresh > 0 && `${count(fresh)} new`, leftOut > 0 && `${count(leftOut)} left out`].filter(Boolean).join(', ');
}

function progressOf({ backfills, copies }) {
  return [
    ...backfills.map((b) => ({ title: `Backfill of ${b.rule}`, rows: b.rows, total: b.estimated_rows, table: b.table, tables: b.tables, done: b.tables_done })),
    ...copies.filter((c) => c.state === 'taking').map((c) => ({
      title: c.tables > 1 ? 'Snapshots' : `Snapshot of ${c.table}`, rows: c.rows, total: c.estimated, table: c.table, tables: c.tables, done: c.tables_done ?? 0,
    })),
  ];
}

function otherView({ title }) {
  const cause = el('span');
  return { element: el('li', el('a', title), cause), update: ({ text }) => show(cause, text) };
}

function noticeView({ title, target }) {
  const [link, cause, summary, list] = [el('a', title), el('span'), el('summary'), el('ul.scroll')];
  if (target) link.href = target;
  const details = el('details', summary, list);
  const element = el('li', link, cause, details);
  let others = [];
  const drawOthers = () => syncList(list, details.open ? others : [], (other) => other.title, otherView);
  details.addEventListener('toggle', drawOthers);
  const update = ({ tone, text, more }) => {
    element.className = `notice ${tone}`;
    show(cause, text);
    show(summary, `${count(more.length)} more`);
    [others, details.hidden] = [more, !more.length];
    drawOthers();
  };
  return { element, update };
}

function tileView([title]) {
  const [figure, note] = [el('dd'), el('dd')];
  const update = ([, value, detail, tone]) => {
    show(figure, value, tone || '');
    show(note, detail);
  };
  return { element: el('div', el('dt', title), figure, note), update };
}

function progressView({ title }) {
  const [figures, bar] = [el('span.muted'), el('progress')];
  bar.ariaLabel = title;
  const update = ({ rows, total, table, tables, done }) => {
    if (tables > 1) { // nothing is known of the size of those to come
      show(figures, `${plural(rows, 'row')}, at ${table} (table ${count(done + 1)} of ${count(tables)})`);
      bar.value = done / tables;
      return;
    }
    show(figures, plural(rows, 'row') + (total > rows ? ` of about ${count(total)}` : ''));
    bar.value = total > 0 ? Math.min(rows / total, 0.99) : 0;
  };
  return { element: el('li', el('b', title), figures, bar), update };
}

export function showHealth(status) {
  const { source } = status;
  const [notices, progress] = [noticesOf(status), progressOf(status)];
  show(byId('state'), source.state, `badge ${{ streaming: 'good', standby: 'warn' }[source.state] ?? 'bad'}`);
  show(byId('source'), `${source.url} as ${source.name}${source.since ? `, for ${span(secondsSince(source.since))}` : ''}`);
  show(byId('wildcards'), wildcardsOf(status));
  show(byId('position'), source.position);
  document.title = `${notices.length ? '(!) ' : ''}${source.name} · ecad`;
  syncList(byId('notices'), notices, (notice) => notice.title, noticeView);
  syncList(byId('tiles'), tilesOf(status), ([title]) => title, tileView);
  syncList(byId('progress').querySelector('ul'), progress, (job) => job.title, progressView);
  byId('progress').hidden = !progress.length;
  byId('away').hidden = true;
  Object.assign(document.querySelector('main'), { hidden: false, className: isFromStandby(status) ? 'standby' : '' });
}

export function showAway(error) {
  show(byId('state'), 'no answer', 'badge bad');
  show(byId('away'), `${error.message} This page keeps trying, and what it shows is out of date.`);
  byId('away').hidden = false;
  document.querySelector('main').classList.add('stale');
  document.title = '(!) no answer · ecad';
}
