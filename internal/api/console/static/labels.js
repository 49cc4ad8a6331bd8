// Short labels for keys that may be long, and alike but for a few characters.

import { parse, spell } from './json.js';

const width = 44;
const context = 10; // characters that are kept before a difference

/** A key of several columns is a JSON object. Their names are the same in every key, so only the values are shown. */
function withoutNames(key) {
  if (!key.startsWith('{"')) return key;
  try {
    JSON.parse(key); // unlike parse, it checks the text
  } catch {
    return key;
  }
  return Object.values(parse(key)).map((value) => (typeof value === 'string' ? value : spell(value))).join(' · ');
}

const cut = (letters, length) => (letters.length > length ? `${letters.slice(0, length - 1).join('')}…` : letters.join(''));

/** Takes distinct texts as lists of characters. It leaves out what they all begin with, and looks further into those that still read alike. */
function shorten(texts) {
  if (texts.every((text) => text.length <= width)) return texts.map((text) => text.join(''));
  const shared = texts.length > 1 ? texts[0].findIndex((letter, at) => texts.some((text) => text[at] !== letter)) : 0;
  const start = Math.max((shared < 0 ? texts[0].length : shared) - context, 0);
  const rests = texts.map((text) => text.slice(start));
  const labels = rests.map((rest) => cut(rest, width));
  for (const alike of Map.groupBy([...rests.keys()], (i) => labels[i]).values()) {
    if (alike.length === 1) continue;
    const ends = shorten(alike.map((i) => rests[i].slice(context + 1)));
    for (const [place, i] of alike.entries()) labels[i] = rests[i].slice(0, context + 1).join('') + ends[place];
  }
  return labels.map((label) => (start > 0 ? `…${label}` : label));
}

/** Returns a different label for each of some different keys. */
export function labelsOf(keys) {
  const texts = keys.map(withoutNames);
  return shorten((new Set(texts).size === keys.length ? texts : keys).map((text) => [...text]));
}
