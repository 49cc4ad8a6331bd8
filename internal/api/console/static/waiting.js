import { get, pathOf } from './api.js';
import { byId, disclosure, el, jsonBlock, show } from './dom.js';
import { clock, count, fromNow } from './format.js';

const maxWaiting = 100;
const [dialog, key, note, list] = ['waiting', 'waiting-key', 'waiting-note', 'waiting-list'].map(byId);
let rule;
let asked = 0;

function view(waiting) {
  const times = [waiting.since && `since ${clock(waiting.since)}`, waiting.until && `until ${clock(waiting.until)} (${fromNow(waiting.until)})`].filter(Boolean).join(', ');
  const summary = [waiting.key && el('b.mono', waiting.key), el('span.badge.accent', waiting.state), el('span', `for ${waiting.for}`), el('span.muted', times)];
  return el('li', disclosure(summary, () => (waiting.data === undefined ? 'It holds no data.' : jsonBlock(waiting.data))));
}

// It is never polled: without a key, the answer can take the evaluator a while.
async function ask() {
  const [question, text] = [++asked, key.value];
  show(note, 'Asking…', 'muted');
  list.replaceChildren();
  try {
    const { waiting } = await get(pathOf('rules', rule, 'waiting'), { key: text });
    if (question !== asked) return;
    const found = waiting.length >= maxWaiting ? `The first ${count(waiting.length)}` : waiting.length ? `${waiting.length} pending` : 'Nothing is pending';
    show(note, `${found}${text ? ` on the key ${text}` : ''}, at ${clock(Date.now())}.`);
    list.replaceChildren(...waiting.map(view));
  } catch (error) {
    if (question === asked) show(note, error.message, 'bad');
  }
}

export function askWaiting(name) {
  [rule, key.value] = [name, ''];
  show(byId('waiting-title'), `What is ${name} waiting for?`);
  dialog.showModal();
  ask();
}

export function forgetWaiting() {
  list.replaceChildren();
  if (dialog.open) ask();
  else asked++;
}

byId('waiting-close').addEventListener('click', () => dialog.close());
key.form.addEventListener('submit', (event) => {
  event.preventDefault();
  ask();
});
