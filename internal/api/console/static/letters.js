import { get, poll, post } from './api.js';
import { byId, confirmDrop, disclosure, el, jsonBlock, onPress, show, syncList, syncOptions, toast } from './dom.js';
import { clock, count, plural } from './format.js';

const pageSize = 10;
const [filter, list, older, newer] = ['letters-filter', 'letter-list', 'letters-older', 'letters-newer'].map(byId);
let cursors = ['']; // where each page up to this one begins
let next;
let total = 0;
let counts = ''; // a page can be large, so it is read again only when these change
let stale = false;

/** The filter's value is such as "rule ratio". */
function chosen() {
  const [, target, name] = filter.value.match(/^(rule|sink) (.*)$/s) ?? [];
  return target ? { [target]: name } : {};
}

function describe(verb, { done, failed_again: failedAgain, left, reason }) {
  const parts = [`${verb === 'retry' ? 'Retried' : 'Dropped'} ${plural(done, 'dead letter')}`];
  if (failedAgain > 0) parts.push(`${count(failedAgain)} failed again`);
  if (left > 0) parts.push(`${count(left)} left: ${reason}`);
  return `${parts.join('; ')}.`;
}

async function settle(verb, choice, what) {
  if (verb === 'drop' && !(await confirmDrop(`Drop ${what}? This cannot be undone.`))) return;
  const result = await post(`dead-letters/${verb}`, choice);
  toast(describe(verb, result), result.failed_again + result.left > 0);
  await reload();
}

/** Such as "PUT /people/7?notify=false", for an action that has its own method, path or params. */
function requestLine({ method, path = '', params = {} }) {
  const query = new URLSearchParams(Object.entries(params).flatMap(([name, values]) => values.map((value) => [name, value]))).toString();
  return (method || path || query) && `${method ?? 'POST'} ${path}${query && `?${query}`}`;
}

function view(letter) {
  const summary = [el('span.muted', clock(letter.time)), el('b', letter.sink ? `${letter.rule} → ${letter.sink}` : letter.rule), el('span', letter.cause)];
  const details = disclosure(summary, () => [
    el('p.bad', letter.cause),
    el('p.muted.mono', [`id ${letter.id}`, letter.txid && `transaction ${letter.txid}`, letter.position].filter(Boolean).join(' · ')),
    ...[requestLine(letter)].filter(Boolean).map((line) => el('p.mono', line)),
    ...[letter.change, letter.action].filter((part) => part !== undefined).map(jsonBlock),
  ]);
  const button = (name, verb, label) => onPress(el(name, label), () => settle(verb, { ids: [letter.id] }, `this dead letter of ${letter.rule}`));
  return { element: el('li', details, button('button', 'retry', 'Retry'), button('button.danger', 'drop', 'Drop')) };
}

async function load() {
  stale = false;
  const page = await get('dead-letters', { ...chosen(), after: cursors.at(-1), limit: pageSize });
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
  const now = [status.dead_letters, ...status.rules.map((rule) => rule.failed), ...status.sinks.map((sink) => `${sink.dead_letters}/${sink.failed_attempts}`)].join();
  [total, stale, counts] = [status.dead_letters, stale || now !== counts, now];
  // The choice stays when its letters are gone, or the buttons would suddenly mean all the others.
  syncOptions(filter, [...new Set(['', ...owners('rule'), ...owners('sink'), filter.value])], (name) => name || 'all rules and sinks');
  show(byId('letters-count'), count(total));
  for (const id of ['letters-filter', 'letters-retry', 'letters-drop']) byId(id).hidden = !total;
}

for (const verb of ['retry', 'drop']) {
  onPress(byId(`letters-${verb}`), () => {
    const what = filter.value ? `all dead letters of the ${filter.value}` : `all dead letters, ${count(total)} at present`;
    return settle(verb, filter.value ? chosen() : { all: true }, what);
  });
}

function turnTo(pages) {
  cursors = pages;
  return reload();
}

onPress(older, () => turnTo(cursors.slice(0, -1)));
onPress(newer, () => turnTo([...cursors, next]));
filter.addEventListener('change', () => turnTo(['']));
