// Turns values into text for people.

// Controls, and the characters that reorder or hide what stands around them. The joiners stay,
// since emoji and several scripts need them.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u00ad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ufff9-\ufffb]/g;

export function visible(text) {
  return text.replace(UNSEEN, (c) => `‹U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}›`);
}

// clip cuts out the middle, since names tend to differ at their ends.
export function clip(text, most) {
  if (text.length <= most) return text;
  const head = Math.floor((most - 1) * 0.4);
  return `${text.slice(0, head)}…${text.slice(text.length - (most - 1 - head))}`.toWellFormed();
}

const whole = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });

export const count = (n) => whole.format(n ?? 0);

export function short(n = 0) {
  if (n > 0 && n < 0.05) return '<0.1';
  if (n >= 10 && n < 10_000) return whole.format(Math.round(n));
  return compact.format(n);
}

export const rate = (n) => `${short(n)}/s`;

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function bytes(n = 0) {
  const units = ['B', 'kB', 'MB', 'GB', 'TB'];
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1)) / 3), units.length - 1);
  return `${Number((n / 1000 ** power).toFixed(1))} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  return seconds < 5 ? 'just now' : `${duration(seconds)} ago`;
}

export const clock = (time) => new Date(time).toLocaleTimeString('en-GB');
