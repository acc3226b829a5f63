// Real messages, each beside what map makes of it and what unmap makes of that.
import { h } from '../lib/dom.js';
import { count, plural } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { badge, name, prose, shortPayload } from '../lib/widgets.js';

const ROWS_SHOWN = 4;

function objectOf(text) {
  try {
    const value = JSON.parse(text);
    return value?.constructor === Object ? value : null;
  } catch {
    return null;
  }
}

// skeletonOf is a program that keeps each field of the first sample that has some, for the user to edit.
export function skeletonOf(trial) {
  const fields = Object.keys(trial?.samples.map((sample) => objectOf(sample.before.payload)).find(Boolean) ?? {});
  const keys = fields.map((field) => (/^[a-z_]\w*$/i.test(field) ? field : JSON.stringify(field)));
  return keys.length > 0 && `{${keys.map((key) => `${key}: .${key}`).join(', ')}}`;
}

const message = (topic, view) => h('div.sample', h('span.hint', name(topic)), shortPayload(view));

function mapped(sample, { map, to }) {
  if (!to) return h('span.hint', 'Give the new name to see this.');
  if (sample.cause) return h('div', sample.outcome === 'map_failed' ? badge('fails', 'bad') : badge('left out', 'warn'), ' ', prose(sample.cause));
  const more = sample.after_count - 1;
  return [message(sample.after[0].topic, map ? sample.after[0] : sample.before), more > 0 && h('span.hint', `and ${count(more)} more`)];
}

function unmapped({ cause, back }, { map, unmap, to }) {
  if (cause || !to) return null;
  if (map && !unmap) return h('span.hint', 'Nothing comes back without unmap.');
  if (!map || !back || back.equal) return h('span.same', icon('check'), map && back ? 'The same value' : 'The same bytes');
  return h('div.sample', h('span.trouble', prose(back.text)), back.size !== undefined && shortPayload(back));
}

function tally({ tried, failed, filtered, changed, hidden }, { map }) {
  const problems = [failed > 0 && `${count(failed)} failed`, filtered > 0 && `${count(filtered)} left out`, changed > 0 && `${count(changed)} came back different`].filter(Boolean);
  return [
    map ? `Tried on ${plural(tried, 'real message')}: ${problems.join(', ') || 'no problems'}.` : `${plural(tried, 'real message')}. With no map, payloads pass as they are.`,
    hidden > 0 && ` You may not read ${count(hidden)} more.`,
  ];
}

// form has the from, to, map and unmap that the trial was made for.
export function samplesView(trial, form) {
  if (!form.from) return h('p.hint', 'Once you have chosen the old name, its messages appear here.');
  if (!trial) return null;
  if (trial.tried === 0) {
    return h('p.hint', trial.hidden > 0 ? 'The ACL does not let you read these messages.' : 'The broker has seen no message on the old name yet. The first will appear here.');
  }
  const row = (sample) => h('tr',
    h('td', { 'data-title': 'Published' }, message(sample.topic, sample.before)),
    h('td', { 'data-title': 'Arrives' }, mapped(sample, form)),
    h('td', { 'data-title': 'And back' }, unmapped(sample, form)));
  // The broker lists problems first. Of the rest, one for each topic says more than several of one.
  const shown = trial.samples.filter((sample, i, all) => all.findIndex((other) => other.topic === sample.topic && other.outcome === sample.outcome) === i);
  return [
    h('table.tried',
      h('thead', h('tr', ['As it was published', 'As it arrives under the other name', 'And back'].map((title) => h('th', { scope: 'col' }, title)))),
      h('tbody', shown.slice(0, ROWS_SHOWN).map(row))),
    h('p.hint.tally', { role: 'status' }, tally(trial, form)),
  ];
}
