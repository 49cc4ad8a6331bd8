import { byId } from './dom.js';
import { parse } from './json.js';

const tokenKey = 'ecad-token';
const patience = 10_000;
let asking = null;

function askForToken() {
  asking ??= new Promise((resolve) => {
    const [dialog, input] = [byId('login'), byId('token')];
    byId('login-refused').hidden = !sessionStorage.getItem(tokenKey);
    dialog.onclose = () => asking && !dialog.open && dialog.showModal(); // nothing works without it
    input.form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(tokenKey, input.value.trim());
      [input.value, asking] = ['', null];
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

// A header holds bytes, and the config's token is UTF-8.
const bearer = (token) => `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;

async function call(path, options) {
  const token = sessionStorage.getItem(tokenKey);
  let response, text;
  try {
    // A command is not cut off, since it may be under way.
    const signal = options.method ? undefined : AbortSignal.timeout(patience);
    response = await fetch(`v1/${path}`, { ...options, signal, headers: { ...options.headers, ...(token && { Authorization: bearer(token) }) } });
    text = await response.text();
  } catch {
    throw new Error('ecad does not answer.');
  }
  if (response.status === 401) {
    if (token === sessionStorage.getItem(tokenKey)) await askForToken();
    return call(path, options);
  }
  if (response.ok) return parse(text);
  const isProblem = response.headers.get('Content-Type') === 'application/problem+json';
  throw Object.assign(new Error(isProblem ? parse(text).detail : `ecad does not answer: HTTP ${response.status}.`), { status: response.status });
}

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return call(given.length ? `${path}?${new URLSearchParams(given)}` : path, {});
}

export const post = (path, body) => call(path, { method: 'POST', body: JSON.stringify(body), headers: { 'Content-Type': 'application/json' } });

export const pathOf = (...parts) => parts.map(encodeURIComponent).join('/');

/**
 * Runs a step again and again while the tab is visible, never two at once. The function that it returns asks for
 * a step now, and resolves after that.
 */
export function poll(interval, step, onFailure = () => {}) {
  let last = Promise.resolve();
  const now = () => (last = last.then(step).catch(onFailure));
  document.addEventListener('visibilitychange', () => document.hidden || now());
  (async () => {
    for (;;) {
      if (!document.hidden) await now();
      await new Promise((resolve) => setTimeout(resolve, interval));
    }
  })();
  return now;
}
