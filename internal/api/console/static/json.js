// JSON.parse would round big integers and long decimals, and drop the zeros of 12.50.

/** A number that a double cannot spell as it was written. */
class Exact {
  constructor(text) { this.text = text; }
  toString() { return this.text; }
  valueOf() { return Number(this.text); }
}

const scalar = /true|false|null|-?\d[\d.eE+-]*/y;

/** Parses the daemon's JSON. Objects have no prototype, so that a column may have any name. */
export function parse(text) {
  let at = 0;

  function peek() {
    while (text[at] <= ' ') at++;
    return text[at];
  }

  function string() {
    const start = at++;
    while (at < text.length && text[at] !== '"') at += text[at] === '\\' ? 2 : 1;
    return JSON.parse(text.slice(start, ++at));
  }

  function each(closer, read) {
    for (at++; peek() !== closer; at += peek() === ',' ? 1 : 0) read();
    at++;
  }

  function value() {
    switch (peek()) {
      case '"':
        return string();
      case '[': {
        const list = [];
        each(']', () => list.push(value()));
        return list;
      }
      case '{': {
        const object = Object.create(null);
        each('}', () => {
          peek();
          const name = string();
          peek();
          at++;
          object[name] = value();
        });
        return object;
      }
    }
    scalar.lastIndex = at;
    const token = scalar.exec(text)?.[0];
    if (!token) throw new SyntaxError('the reply is not JSON');
    at += token.length;
    const plain = JSON.parse(token);
    return String(plain) === token ? plain : new Exact(token);
  }

  return value();
}

/** Spells what parse returned: on one line, or with an indent, on as many as it needs. */
export function spell(value, indent) {
  if (value === null || typeof value !== 'object') return JSON.stringify(value) ?? '…';
  if (value instanceof Exact) return value.text;
  const inner = indent === undefined ? undefined : `${indent}  `;
  const [opener, closer] = Array.isArray(value) ? '[]' : '{}';
  const parts = Object.entries(value).map(([name, part]) => (opener === '{' ? `${JSON.stringify(name)}: ` : '') + spell(part, inner));
  const line = opener + parts.join(', ') + closer;
  return inner === undefined || line.length <= 48 ? line : `${opener}\n${inner}${parts.join(`,\n${inner}`)}\n${indent}${closer}`;
}
