// The activity's filter.

/**
 * A term is found anywhere, but a number only whole: 42 is not in 1427, 12.42 or 09:42:00. A term with a hyphen inside,
 * such as a date or the beginning of a UUID, may go on.
 */
function patternOf(term) {
  const before = /^\d/.test(term) ? String.raw`(?<![a-z\d]|\d[.:-])` : '';
  const after = /\d$/.test(term) && !/\d-|-.*-/.test(term) ? String.raw`(?![a-z\d]|[.:-]\d)` : '';
  return new RegExp(before + term.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&') + after, 'i');
}

/** Returns the test of whether a text has all of a query's terms, in any order. */
export function searchFor(query) {
  const patterns = query.split(/[\s,]+/).filter(Boolean).map(patternOf);
  return (text) => patterns.every((pattern) => pattern.test(text));
}
