import { el, show, syncList } from './dom.js';
import { clock, compact } from './format.js';

function shape(tag, attributes, text = '') {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

/** Rounds up to a number whose half is round too. */
function ceiling(value, isBytes) {
  if (value <= 0) return 0;
  if (isBytes) return 2 ** Math.ceil(Math.log2(value));
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

const plain = { format: compact, least: 0 };
const [top, below] = [8, 20];

/**
 * Lines over time. The legend gives the newest values, or those under the pointer, which the arrow keys move too.
 * An axis is {format, least, isBytes}; a second one is drawn on the right.
 */
export class Chart {
  #svg = shape('svg', { tabindex: 0, role: 'img' });
  #legend = el('ul.legend');
  #when = el('li.muted');
  #axes;
  #data = { times: [], series: [] };
  #cursor = null; // a time
  #x = () => 0;

  constructor(parent, label, axes = [plain]) {
    this.#axes = axes;
    this.#svg.setAttribute('aria-label', label);
    parent.classList.add('chart');
    parent.append(this.#svg, this.#legend);
    this.#svg.addEventListener('pointermove', (event) => {
      const distance = (time) => Math.abs(this.#x(time) - event.clientX + this.#svg.getBoundingClientRect().left);
      this.#point(this.#data.times.reduce((best, time) => (distance(time) < distance(best) ? time : best), this.#data.times[0]));
    });
    this.#svg.addEventListener('keydown', (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step) this.#point(this.#data.times[Math.max(this.#index() + step, 0)]);
    });
    for (const type of ['pointerleave', 'blur']) this.#svg.addEventListener(type, () => this.#point(null));
    new ResizeObserver(() => this.#draw()).observe(parent);
  }

  /**
   * times are in milliseconds, rising. A series is {name, label, values, axis, colour, filled}, with a value or undefined
   * for each time. A label stands for a long name until it is clicked. With exact, the legend gives every digit.
   * With steps, a value holds until the next. With sparse, the legend gives each series' latest value by then.
   */
  set(data) {
    this.#data = data;
    this.#draw();
  }

  #point(time) {
    this.#cursor = time ?? null;
    this.#draw();
  }

  #index() {
    const at = this.#data.times.indexOf(this.#cursor);
    return at >= 0 ? at : this.#data.times.length - 1;
  }

  #scale(axis, height) {
    const { least, isBytes } = this.#axes[axis];
    const values = this.#data.series.filter((s) => (s.axis ?? 0) === axis).flatMap((s) => s.values.map(Number)).filter(Number.isFinite);
    const low = -ceiling(-Math.min(0, ...values)) || 0;
    const high = ceiling(Math.max(least, ...values), isBytes) || (low ? 0 : 1);
    return { low, high, y: (value) => top + (height - top - below) * (1 - (value - low) / (high - low)) };
  }

  #draw() {
    const { width, height } = this.#svg.getBoundingClientRect();
    const { times, series, empty = 'No data yet' } = this.#data;
    this.#drawLegend();
    if (!times.length) {
      this.#svg.replaceChildren(shape('text', { x: '50%', y: '50%', 'text-anchor': 'middle' }, empty));
      return;
    }
    const [left, right] = [52, width - (this.#axes.length > 1 ? 62 : 16)];
    const [from, to] = [Math.min(times[0], times.at(-1) - 10_000), times.at(-1)];
    const x = (time) => left + ((right - left) * (time - from)) / (to - from);
    this.#x = x;
    const scales = this.#axes.map((_, axis) => this.#scale(axis, height));
    const parts = [];
    for (const share of [0, 0.5, 1]) {
      const y = top + (height - top - below) * (1 - share);
      const time = from + share * (to - from);
      parts.push(shape('line', { x1: left, x2: right, y1: y, y2: y }));
      parts.push(shape('text', { x: x(time), y: height - 4, 'text-anchor': ['start', 'middle', 'end'][2 * share] }, clock(time)));
      scales.forEach(({ low, high }, axis) => {
        const place = axis ? { x: right + 7 } : { x: left - 7, 'text-anchor': 'end' };
        parts.push(shape('text', { ...place, y: y + 4 }, this.#axes[axis].format(low + share * (high - low))));
      });
    }
    if (times.includes(this.#cursor)) parts.push(shape('line', { class: 'cursor', x1: x(this.#cursor), x2: x(this.#cursor), y1: top, y2: height - below }));
    this.#svg.replaceChildren(...parts, ...series.map((s) => this.#trace(s, scales[s.axis ?? 0].y)).reverse());
  }

  #trace({ values, colour, filled }, y) {
    const { times, steps } = this.#data;
    const has = (i) => Number.isFinite(Number(values[i]));
    const group = shape('g', { class: `series-${colour}` });
    let [line, area] = ['', ''];
    times.forEach((time, i) => {
      if (!has(i)) return;
      const [px, py] = [this.#x(time).toFixed(1), y(values[i]).toFixed(1)];
      line += !has(i - 1) ? `M${px} ${py}` : steps ? `H${px}V${py}` : `L${px} ${py}`;
      area += `${has(i - 1) ? '' : `M${px} ${y(0)}`}L${px} ${py}${has(i + 1) ? '' : `V${y(0)}Z`}`;
      if (i === this.#index() || !(has(i - 1) || has(i + 1))) group.append(shape('circle', { class: 'dot', cx: px, cy: py, r: 2.5 }));
    });
    group.append(shape('path', { class: 'area', d: filled ? area : '' }), shape('path', { class: 'trace', d: line }));
    return group;
  }

  #drawLegend() {
    const { times, series } = this.#data;
    syncList(this.#legend, series, (s) => s.name, ({ name }) => {
      const [swatch, text, shown] = [el('i'), el('span'), el('b')];
      const whole = Object.assign(el('button.link'), { title: name, ariaExpanded: 'false' });
      whole.addEventListener('click', () => {
        whole.ariaExpanded = String(whole.ariaExpanded === 'false');
        this.#drawLegend();
      });
      const update = ({ label = name, values, colour, axis = 0 }) => {
        const value = this.#data.sparse ? values.slice(0, this.#index() + 1).findLast((known) => known !== undefined) : values[this.#index()];
        show(text, name);
        show(whole, whole.ariaExpanded === 'true' ? name : label);
        [text.hidden, whole.hidden] = [label !== name, label === name];
        swatch.className = `series-${colour}`;
        show(shown, value === undefined ? '–' : this.#data.exact ? String(value) : this.#axes[axis].format(value));
      };
      return { element: el('li', swatch, text, whole, shown), update };
    });
    show(this.#when, times.includes(this.#cursor) ? `at ${clock(this.#cursor)}` : '');
    this.#legend.append(this.#when);
  }
}
