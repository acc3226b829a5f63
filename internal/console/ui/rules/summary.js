// Says in a line or two what a rule does.
import { h } from '../lib/dom.js';
import { arrow, moment, name } from '../lib/widgets.js';
import { holderOf, LIMITS } from './limits.js';

const MEMBERS_SHOWN = 8;

const source = (rule) => (rule.about ? ['about ', name(rule.about)] : name(rule.from ?? rule.topic ?? '$me/#'));

const several = (items) => items.map((item, i) => [i > 0 && ', ', item]);

export const percent = (weight, total) => `${total > 0 ? Math.round((100 * weight) / total) : 0}%`;

function members(weights) {
  const all = Object.entries(weights);
  const total = all.reduce((sum, [, weight]) => sum + weight, 0);
  const shown = all.slice(0, MEMBERS_SHOWN).map(([id, weight]) => [name(id), h('span.share', percent(weight, total))]);
  return [several(shown), all.length > shown.length && ` and ${all.length - shown.length} more`];
}

function destination(rule) {
  switch (rule.kind) {
    case 'record': return rule.recording?.oldest ? ['a recording that begins ', moment(rule.recording.oldest)] : 'a recording';
    case 'split': return members(rule.weights);
    case 'push': return name(rule.url);
    case 'bridge':
    case 'proxy': return [name([rule.to ?? rule.from].flat()[0]), ' on ', name(rule.remote)];
    case 'subscribe': return name(rule.as ?? '$me/<actual topic>');
    default: return several([rule.to].flat().map(name));
  }
}

const QUALIFIERS = [
  ['client', 'client'], ['user', 'user'], ['decode', 'decode'], ['when', 'when'], ['map', 'map'], ['unmap', 'unmap'],
  ['direction', 'direction'], ['sticky', 'sticky by'], ['name', 'named'],
  ['parent', 'within'], ['priority', 'priority'], ['max_load', 'max load'], ['keep', 'keep'], ['moved', 'moved'], ['max_size', 'max size'],
  ['table', 'table'], ['kafka_key', 'key'], ['batch', 'batch'], ['concurrency', 'concurrency'],
];

const quotaSummary = (rule) => h('div.rule', h('div', 'limits of ', holderOf(rule)),
  h('div.qualifiers', LIMITS.filter(({ field }) => rule[field]).map(({ field, show }) => h('span', `${field} `, name(show(rule[field]))))));

export function ruleSummary(rule) {
  if (rule.kind === 'quota') return quotaSummary(rule);
  const qualifiers = QUALIFIERS.filter(([field]) => rule[field]).map(([field, label]) => h('span', `${label} `, name([rule[field]].flat().join(', '))));
  if (rule.headers) qualifiers.push(h('span', 'headers ', name(Object.keys(rule.headers).join(', '))));
  if (rule.signed) qualifiers.push(h('span', 'signed'));
  return h('div.rule', h('div', source(rule), arrow(), destination(rule)), qualifiers.length > 0 && h('div.qualifiers', qualifiers));
}
