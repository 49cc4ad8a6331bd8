// All that the page shows goes through here, as text nodes.

import { spell } from './json.js';

export const byId = (id) => document.getElementById(id);

/** Makes an element from a name such as 'span.badge.good'. Children are nodes or text; false and null are left out. */
export function el(name, ...children) {
  const [tag, ...classes] = name.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

/** Leaves an element alone if nothing has changed, so that a selection in it lasts. */
export function show(element, text, className) {
  if (element.textContent !== text) element.textContent = text;
  if (className !== undefined && element.className !== className) element.className = className;
}

const views = new WeakMap();

/**
 * Makes a parent's children match a list. create(item) returns {element, update}. Elements are reused, and
 * so keep their focus and stay open.
 */
export function syncList(parent, items, keyOf, create) {
  const old = views.get(parent) ?? new Map();
  const now = new Map(items.map((item) => [keyOf(item), old.get(keyOf(item)) ?? create(item)]));
  for (const [key, view] of old) if (!now.has(key)) view.element.remove();
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const item of items) {
    const { element, update } = now.get(keyOf(item));
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
    update?.(item);
  }
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true }); // its element has moved
  views.set(parent, now);
}

export function syncOptions(select, names, labelOf = (name) => name) {
  syncList(select, names, (name) => name, (name) => ({ element: new Option(labelOf(name), name) }));
}

const maxBlock = 100_000;

export function jsonBlock(value) {
  const text = spell(value, '');
  return el('pre', text.length > maxBlock ? `${text.slice(0, maxBlock)}\n… and more` : text);
}

/** Makes a disclosure whose body is built when it is first opened. */
export function disclosure(summary, body) {
  const details = el('details', el('summary', summary.filter(Boolean).flatMap((part) => [part, ' '])));
  details.addEventListener('toggle', () => details.append(el('div', body())), { once: true });
  return details;
}

let toastTimer;

export function toast(text, failed = false) {
  show(byId('toast'), text, failed ? 'failed' : '');
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(byId('toast'), ''), failed ? 12000 : 6000);
}

/** Runs a button's request, one at a time, and tells of a failure. A disabled button would lose the focus. */
export function onPress(button, act) {
  button.addEventListener('click', async () => {
    if (button.hasAttribute('aria-disabled')) return;
    button.setAttribute('aria-disabled', 'true');
    try {
      await act();
    } catch (error) {
      toast(error.message, true);
    } finally {
      button.removeAttribute('aria-disabled');
    }
  });
  return button;
}

/**
 * Is onPress for a request that changes something. The second half of a double click, or a key that is held down, would
 * undo the first, or hit the item that has taken its place.
 */
export function onCommand(button, act) {
  button.addEventListener('click', (event) => event.detail > 1 && event.stopImmediatePropagation());
  button.addEventListener('keydown', (event) => event.repeat && event.key === 'Enter' && event.preventDefault());
  return onPress(button, act);
}

export function confirmDrop(question) {
  const dialog = byId('confirm');
  show(byId('confirm-text'), question);
  dialog.showModal();
  // The close event will not do: it comes late, and may then belong to the question before this one.
  return new Promise((resolve) => {
    dialog.onsubmit = (event) => resolve(event.submitter.value === 'yes');
    dialog.oncancel = () => resolve(false);
  });
}
