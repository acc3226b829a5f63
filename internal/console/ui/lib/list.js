// Shows a paged Query: its filters, its rows, and each state in which it has none.
import { h } from './dom.js';
import { clip, count } from './format.js';
import { icon } from './icons.js';
import { PAGE_SIZE } from './query.js';
import { button, empty, loading, problem } from './widgets.js';

// table takes columns of {title, cell, class}. On a phone each row becomes a card, which is
// why a cell carries its column's title.
export function table(columns, items, keyOf) {
  const head = ({ title, class: kind }) => h('th', { scope: 'col', class: kind }, title ?? h('span.unseen', 'Actions'));
  const row = (item) => h('tr', { key: keyOf(item) }, columns.map((c) => h('td', { class: c.class, 'data-title': c.title }, c.cell(item))));
  return h('table', h('thead', h('tr', columns.map(head))), h('tbody', items.map(row)));
}

// linkedFilter shows a filter that only a link sets, with a way to drop it.
export const linkedFilter = (query, name, label) =>
  query.params[name] && button([`${label}: `, h('code', clip(query.params[name], 32)), icon('close')],
    () => query.filter({ [name]: '' }), { class: 'token', title: 'Remove this filter' });

const HOW_TO_SEARCH = 'A search finds text in any case. In it, * stands for any text, and a filter such as site/# for its topics.';

// whenMissing stands for the rows if a link has named something that is not there.
export function list(query, { filters, rows, whenEmpty, whenMissing }) {
  const items = query.reply?.[query.command] ?? [];
  const content = () => {
    if (query.refusal) return h('div.padded', problem(query.refusal));
    if (!query.reply) return loading();
    if (items.length) return rows(items);
    if (query.cursors.length) return empty('explain', 'Nothing is left on this page', 'The list has become shorter.');
    if (whenMissing) return whenMissing;
    if (query.filtered) return empty('explain', 'Nothing matches', query.params.search ? HOW_TO_SEARCH : 'Try a wider filter.', button('Clear the filters', () => query.clear()));
    return whenEmpty;
  };
  return h('section.card', filters && h('div.toolbar', { role: 'search' }, filters), content(), pager(query, items.length));
}

function pager(query, shown) {
  const { cursors, reply } = query;
  if (query.refusal || !reply || !(reply.cursor || cursors.length)) return null;
  const first = cursors.length * PAGE_SIZE;
  // A disabled button would lose the focus that turned to the last page.
  const turn = (label, to) => button(label, () => to && query.turnTo(to), { 'aria-disabled': !to });
  const fresh = reply.cursor && reply.cursor !== cursors.at(-1);
  return h('nav.pager', { 'aria-label': 'Pages of the list' },
    h('span', shown > 0 && `${count(first + 1)}–${count(first + shown)} of ${count(reply.total)}`),
    turn('Previous', cursors.length > 0 && cursors.slice(0, -1)),
    turn('Next', fresh && [...cursors, reply.cursor]));
}
