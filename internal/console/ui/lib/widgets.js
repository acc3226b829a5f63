// The small pieces that pages are made of.
import { h } from './dom.js';
import { ago, bytes, capital, clip, count } from './format.js';
import { icon } from './icons.js';
import { href } from './route.js';

const LONGEST_NAME = 160;
const LONGEST_TEXT = 1200;

// name shows a topic, filter or ID.
export const name = (text) => h('code', clip(text, LONGEST_NAME));

// prose shows a sentence of the broker's, which can quote names of any length.
export const prose = (text) => clip(text, LONGEST_TEXT);

// UNNAMED stands for all the clients that gave no ID, so it is no client's.
export const UNNAMED = '(no client ID)';

export const clientLink = (id) => (id === UNNAMED ? name(id) : h('a.quiet', { href: href('clients', { client: id }) }, name(id)));

export const ruleLink = (id) => h('a', { href: href('rules', { id }) }, id);

export const badge = (text, tone) => h('span.badge', { class: tone }, text);

export const kindBadge = (kind) => h('span.badge.kind', { 'data-kind': kind }, kind);

export const moment = (time) => h('time', { datetime: time, title: new Date(time).toLocaleString() }, ago(time));

export const arrow = () => h('span.arrow', { role: 'img', 'aria-label': 'to' }, icon('arrow'));

export const button = (label, onclick, props = {}) => h('button.button', { type: 'button', onclick, ...props }, label);

export const linkButton = (label, target, props = {}) => h('a.button', { href: target, ...props }, label);

export const iconButton = (shape, label, onclick) =>
  button(icon(shape), onclick, { class: 'plain square', 'aria-label': label, title: label });

export const pageHead = (title, about, ...actions) =>
  h('header.page-head', h('div', h('h1', title), h('p', about)), h('div.actions', actions));

export const notice = (tone, ...content) =>
  h('div.notice', { class: tone, role: tone === 'bad' ? 'alert' : null }, icon(tone === 'good' ? 'check' : 'warning'), h('div', content));

export const problem = (text) => text && notice('bad', prose(text));

export const empty = (shape, title, about, action) => h('div.empty', icon(shape), h('h2', title), h('p', about), action);

export const loading = () => h('div.loading', { role: 'status', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'));

// facts takes pairs of a label and a value, and leaves out those with no value.
export const facts = (...pairs) =>
  h('dl.facts', pairs.filter(([, value]) => value || value === 0).map(([label, value]) => h('div', { key: label }, h('dt', label), h('dd', value))));

// chips lists the first few of total items.
export function chips(items, show, total = items.length, most = 12) {
  const shown = items.slice(0, most);
  return h('ul.chips',
    shown.map((item) => h('li', { key: JSON.stringify(item) }, show(item))),
    total > shown.length && h('li.more', `and ${count(total - shown.length)} more`));
}

// isWhole is false if a reply has only the start of a payload.
export const isWhole = (view) => (view.payload_base64 ? atob(view.payload_base64) : new TextEncoder().encode(view.payload ?? '')).length >= view.size;

function payloadRemarks(view) {
  const remarks = [view.payload_base64 && 'binary, shown as Base64', !isWhole(view) && `the start of ${bytes(view.size)}`];
  return remarks.filter(Boolean).join('; ');
}

export const payload = (view) => [h('pre.payload', { tabindex: 0 }, view.payload ?? view.payload_base64), h('p.hint', capital(payloadRemarks(view)))];

// shortPayload shows one within a line of text.
export function shortPayload(view) {
  const text = view.payload ?? view.payload_base64 ?? '';
  return h('span', text && h('code.bytes', text), ' ', h('span.hint', view.size === 0 ? 'empty' : payloadRemarks(view)));
}
