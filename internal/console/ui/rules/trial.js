// Shows what a dry run has made of retained values and recent messages, before and after.
import { h } from '../lib/dom.js';
import { count, plural } from '../lib/format.js';
import { badge, moment, name, prose, shortPayload } from '../lib/widgets.js';

const OUTCOMES = new Map([
  ['map_failed', ['failed', 'bad']], ['filtered', ['filtered']], ['no_unmap', ['no unmap', 'warn']], ['not_authorized', ['not authorized', 'warn']],
  ['refused', ['refused', 'warn']],
]);

const row = (label, ...content) => h('div', h('dt', label), h('dd', content));

const message = (topic, view) => h('div.message', topic && name(topic), shortPayload(view));

function sampleView(sample) {
  const { after = [], back } = sample;
  const unlisted = sample.after_count - after.length;
  return h('li',
    h('p.hint', sample.retained ? 'Retained ' : sample.recorded ? 'Recorded ' : 'Published ', moment(sample.time)),
    h('dl.facts',
      row('Before', message(sample.topic, sample.before)),
      sample.decoded && row('Decoded', shortPayload(sample.decoded)),
      row('After', after.map((result) => message(result.topic, result)), unlisted > 0 && h('p.hint', `and ${count(unlisted)} more`),
        sample.outcome === 'passed' && h('p', badge('passed')),
        sample.cause && h('p', badge(...OUTCOMES.get(sample.outcome)), ' ', prose(sample.cause))),
      back && row('Back', h('p', { class: back.equal ? 'hint' : 'trouble' }, prose(back.text)), back.size !== undefined && shortPayload(back))));
}

export function trialView(trial) {
  const { tried, failed, filtered, hidden, samples } = trial;
  return h('section.trial', { key: trial.rule },
    h('h3', 'Before and after'),
    h('p.hint', prose(trial.text)),
    h('p', tried > 0 ? `Tried on ${plural(tried, 'message')}: ${count(failed)} failed, ${count(filtered)} filtered.` : hidden > 0 ? 'You may not see the messages that it would meet.' : 'There is no retained value or recent message to try it on.',
      hidden > 0 && ` Left out, since you may not read their topics: ${count(hidden)}.`),
    h('ul.samples', samples.map(sampleView)),
    tried > samples.length && h('p.hint', `and ${count(tried - samples.length)} more`));
}
