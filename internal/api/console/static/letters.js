import { get, poll, post } from './api.js';
import { byId, confirmDrop, disclosure, el, jsonBlock, onCommand, onPress, show, syncList, syncOptions, toast } from './dom.js';
import { clock, count, plural } from './format.js';

const pageSize = 10;
const [filter, list, older, newer] = ['letters-filter', 'letter-list', 'letters-older', 'letters-newer'].map(byId);
let cursors = ['']; // where each page up to this one begins
let next;
let counts = ''; // a page can be large, so it is read again only when these change
let stale = false;

/** The filter's value is such as "rule ratio". */
function chosen() {
  const [, target, name] = filter.value.match(/^(rule|sink) (.*)$/s) ?? [];
  return target ? { [target]: name } : {};
}

function describe(verb, { done, failed_again: failedAgain, refused_again: refusedAgain, refusal, superseded, queued_at: queuedAt, left, reason }) {
  const parts = [
    `${verb === 'retry' ? 'Retried' : 'Dropped'} ${plural(done, 'dead letter')}`,
    failedAgain > 0 && `${count(failedAgain)} failed again`,
    refusedAgain > 0 && `${count(refusedAgain)} refused again: ${refusal}`,
    superseded > 0 && `${count(superseded)} superseded by newer writes, whose values stay`,
    queuedAt && `still queued for ${queuedAt.join(', ')}`,
    left > 0 && `${count(left)} left: ${reason}`,
  ];
  return `${parts.filter(Boolean).join('; ')}.`;
}

async function settle(verb, choice, what) {
  if (verb === 'drop' && !(await confirmDrop(`Drop ${what}? This cannot be undone.`))) return;
  const result = await post(verb === 'drop' ? 'dead-letters/drop' : 'dead-letters/retry?wait=true', choice);
  toast(describe(verb, result), result.failed_again > 0 || result.refused_again > 0 || result.left > 0);
  await reload();
}

/** Such as "PUT /people/7?notify=false", for an action that has its own method, path or params. */
function requestLine({ method, path = '', params = {} }) {
  const query = new URLSearchParams(Object.entries(params).flatMap(([name, values]) => values.map((value) => [name, value]))).toString();
  return (method || path || query) && `${method ?? 'POST'} ${path}${query && `?${query}`}`;
}

function view(letter) {
  const request = requestLine(letter);
  const summary = [
    el('span.muted', clock(letter.time)), el('b', letter.sink ? `${letter.rule} → ${letter.sink}` : letter.rule),
    letter.key && el('span.key.mono', letter.key), request && el('span.key.mono.muted', request), el('span', letter.cause),
  ];
  const details = disclosure(summary, () => [
    el('p.bad', letter.cause),
    el('p.muted.mono', [`id ${letter.id}`, letter.key && `key ${letter.key}`, letter.txid && `transaction ${letter.txid}`, letter.position].filter(Boolean).join(' · ')),
    request && el('p.mono', request),
    ...[letter.change, letter.action].filter((part) => part !== undefined).map(jsonBlock),
  ]);
  const button = (name, verb, label) => onCommand(el(name, label), () => settle(verb, { ids: [letter.id] }, `this dead letter of ${letter.rule}`));
  return { element: el('li', details, button('button', 'retry', 'Retry'), button('button.danger', 'drop', 'Drop')) };
}

async function load() {
  stale = false;
  let page;
  try {
    page = await get('dead-letters', { ...chosen(), after: cursors.at(-1), limit: pageSize });
  } catch (error) {
    if (error.status !== 404 || !filter.value) throw error;
    [filter.value, cursors] = ['', ['']]; // its rule or sink has gone, and so have its letters
    return load();
  }
  if (!page.dead_letters.length && cursors.length > 1) {
    cursors.pop();
    return load();
  }
  next = page.next;
  syncList(list, page.dead_letters, (letter) => letter.id, view);
  [older.disabled, newer.disabled] = [cursors.length === 1, !next];
  byId('letters-pages').hidden = older.disabled && newer.disabled;
  byId('letters-empty').hidden = page.dead_letters.length > 0;
}

const refresh = poll(1000, () => stale && load(), () => (stale = true));

function reload() {
  stale = true;
  return refresh();
}

export function showLetters(status) {
  const owners = (target) => status[`${target}s`].filter((item) => item.dead_letters > 0).map((item) => `${target} ${item.name}`);
  const now = [status.dead_letters, ...status.rules.map((rule) => `${rule.name}/${rule.failed}/${rule.dead_letters}`), ...status.sinks.map((sink) => `${sink.name}/${sink.dead_letters}/${sink.failed_attempts}`)].join();
  const total = status.dead_letters;
  [stale, counts] = [stale || now !== counts, now];
  // The choice stays when its letters are gone, or the buttons would suddenly mean all the others.
  syncOptions(filter, [...new Set(['', ...owners('rule'), ...owners('sink'), filter.value])], (name) => name || 'all rules and sinks');
  show(byId('letters-count'), count(total));
  filter.hidden = !total && !filter.value;
  for (const id of ['letters-retry', 'letters-drop']) byId(id).hidden = !total;
}

const allChosen = () => (filter.value ? chosen() : { all: true });

onCommand(byId('letters-retry'), () => settle('retry', allChosen()));
onCommand(byId('letters-drop'), async () => {
  const [choice, whose] = [allChosen(), filter.value && ` of the ${filter.value}`];
  const counted = await get('dead-letters/count', chosen());
  await settle('drop', { ...choice, counted }, plural(counted.count, 'dead letter') + whose);
});

function turnTo(pages) {
  cursors = pages;
  return reload();
}

onPress(older, () => turnTo(cursors.slice(0, -1)));
onPress(newer, () => turnTo([...cursors, next]));
filter.addEventListener('change', () => turnTo(['']));
