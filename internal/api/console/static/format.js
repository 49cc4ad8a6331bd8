const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const dateAndTime = new Intl.DateTimeFormat('sv', { dateStyle: 'short', timeStyle: 'medium' });

export const count = (number) => whole.format(Number(number));
export const compact = (number) => short.format(Number(number));
export const plural = (number, noun) => `${count(number)} ${noun}${Number(number) === 1 ? '' : 's'}`;

export function bytes(size) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  let [value, unit] = [Math.max(size, 0), 0];
  for (; value >= 1024 && unit < units.length - 1; unit++) value /= 1024;
  return `${Number(value.toFixed(value < 100 ? 1 : 0))} ${units[unit]}`;
}

export function span(seconds) {
  if (seconds < 10) return `${Number(Math.max(seconds, 0).toFixed(seconds < 1 ? 2 : 1))} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

export const secondsSince = (time) => Math.round((Date.now() - Date.parse(time)) / 1000);
export const ago = (time) => (secondsSince(time) < 2 ? 'now' : `${span(secondsSince(time))} ago`);
export const fromNow = (time) => (secondsSince(time) < 0 ? `in ${span(-secondsSince(time))}` : 'due');

/** Gives a time in the browser's zone, with its date unless that is today. */
export function clock(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time);
  return (date.toDateString() === new Date().toDateString() ? timeOfDay : dateAndTime).format(date);
}
