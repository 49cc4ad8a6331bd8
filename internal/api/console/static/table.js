import { el, show, syncList } from './dom.js';
import { count } from './format.js';

const maxRows = 100;
const filterFrom = 9;

/** A column of text. read(item) returns that, or [text, class]. */
export function textColumn(title, style, read) {
  const create = () => {
    const element = el('span');
    const update = (item) => {
      const [text, className = ''] = [read(item)].flat();
      show(element, text, className);
    };
    return { element, update };
  };
  return { title, style, create };
}

/**
 * Fills a panel with a table, and returns the function that gives it its items. A column is {title, style, create},
 * whose create is syncList's. wordsOf(item) is what the filter searches. The items with the highest urgencyOf come first.
 */
export function table(panel, { title, columns, empty, wordsOf, urgencyOf = () => 0, keyOf = (item) => item.name }) {
  const [total, body, note] = [el('span.muted'), el('tbody'), el('p.empty')];
  const filter = Object.assign(el('input'), { type: 'search', placeholder: 'Name, kind or state', ariaLabel: `Filter ${title.toLowerCase()}` });
  const head = el('thead', el('tr', columns.map((column) => el(`th.${column.style}`, el(column.style === 'action' ? 'span.unseen' : 'span', column.title)))));
  panel.append(el('header', el('h2', title), total, filter), el('div.scroll', el('table', head, body), note));
  let items = [];

  function row(item) {
    const cells = columns.map((column) => column.create(item));
    const element = el('tr', cells.map((cell, i) => el(`${i ? 'td' : 'th'}.${columns[i].style}`, cell.element)));
    element.dataset.name = keyOf(item);
    element.firstChild.scope = 'row';
    const update = (now) => {
      for (const cell of cells) cell.update(now);
    };
    return { element, update };
  }

  function draw() {
    const wanted = filter.value.trim().toLowerCase();
    const matches = items.filter((item) => wordsOf(item).toLowerCase().includes(wanted));
    const shown = matches.sort((a, b) => urgencyOf(b) - urgencyOf(a)).slice(0, maxRows);
    if (body.matches(':hover')) { // no row may change places with the one whose button is about to be pressed
      const places = new Map([...body.children].map((element, place) => [element.dataset.name, place]));
      shown.sort((a, b) => (places.get(keyOf(a)) ?? maxRows) - (places.get(keyOf(b)) ?? maxRows));
    }
    syncList(body, shown, keyOf, row);
    show(total, matches.length < items.length ? `${count(matches.length)} of ${count(items.length)}` : count(items.length));
    show(note, !items.length ? empty : !matches.length ? 'Nothing matches.' : `${count(matches.length - maxRows)} more: filter to find them.`);
    note.hidden = matches.length > 0 && matches.length <= maxRows;
    head.hidden = !matches.length;
    filter.hidden = items.length < filterFrom && !filter.value;
  }

  filter.addEventListener('input', draw);
  return (now) => {
    items = now;
    draw();
  };
}
