// Shows the reply to a dry run.
import { h } from '../lib/dom.js';
import { foldedList } from '../lib/folded.js';
import { count, plural } from '../lib/format.js';
import { arrow, chips, kindBadge, name, notice, prose } from '../lib/widgets.js';
import { ruleSummary } from './summary.js';
import { trialView } from './trial.js';

const REASONS = {
  keep: 'pinned to the old name', moved: 'pinned to the new name', published_old_name: 'publishes under the old name',
  held_filter: 'held this filter when the forward was made', publishers_name: 'not pinned',
};

const part = (title, content) => h('section', { key: title }, h('h3', title), content);

const rows = (items, show, total, shown) => foldedList('ul.rows', items.map((item) => h('li', show(item))), total, shown);

const ruleRow = (sign, label) => (rule) =>
  h('li', { class: label.toLowerCase() }, h('span.sign', { role: 'img', 'aria-label': label }, sign), kindBadge(rule.kind), ruleSummary(rule));

const topicsView = ({ topics = [], topic_count: total }) => part(`Renames ${plural(total, 'known topic')}`,
  total > 0 ? chips(topics, name, total, 6) : h('p.hint', 'The broker has seen no topic under the old name yet.'));

// valuesView has the values in a clash first, and folds none of those away.
function valuesView({ retained, retained_count: total, retained_clashes: displaced }) {
  const row = (value) =>
    [h('span', name(value.topic), value.to && [arrow(), name(value.to)]), h('span', { class: value.clash ? 'trouble' : 'hint' }, prose(value.effect))];
  const clashes = retained.filter((value) => value.clash).length;
  return part(`${plural(total, 'retained value')}${displaced > 0 ? `, and ${count(displaced)} would lose a clash` : ''}`,
    rows(retained, row, total, clashes > 0 ? clashes + 3 : undefined));
}

export function previewView({ preview }) {
  const { added, removed, clients, names, queues, retained, access, warnings } = preview;
  const changesRules = added?.length > 0 || removed?.length > 0;
  const unlisted = preview.added_count + preview.removed_count - added.length - removed.length;
  return h('div.preview',
    h('p.hint', 'This is a preview. Nothing has changed yet.'),
    !changesRules && !clients?.length && preview.summary && h('p', prose(preview.summary)),
    warnings?.map((text) => notice('warn', prose(text))),
    changesRules && part('Rules', h('ul.diff', removed?.map(ruleRow('−', 'Removed')), added?.map(ruleRow('+', 'Added')),
      unlisted > 0 && h('li.hint', `and ${count(unlisted)} more`))),
    preview.topic_count !== undefined && topicsView(preview),
    preview.trials?.map(trialView),
    clients?.length > 0 && part(`Touches ${plural(preview.client_count, 'client')}`, chips(clients, name, preview.client_count)),
    names?.length > 0 && part('Filters that match both names', rows(names, (choice) => [
      h('span', name(choice.client), ' gets ', choice.gets ? name(choice.gets) : 'the name that each publisher uses'),
      h('span.hint', name(choice.filter), ` · ${REASONS[choice.reason]}`),
    ], preview.name_count)),
    queues?.length > 0 && part('Queues', rows(queues, (queue) =>
      [name(queue.name), h('span.hint', `${count(queue.waiting)} waiting · ${prose(queue.effect)}`)], queues.length, Infinity)),
    retained?.length > 0 && valuesView(preview),
    access?.length > 0 && part('Access', rows(access, prose, access.length, Infinity)));
}
