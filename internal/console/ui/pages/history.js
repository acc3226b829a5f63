import { h } from '../lib/dom.js';
import { searchFilter } from '../lib/fields.js';
import { icon } from '../lib/icons.js';
import { list, table } from '../lib/list.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { badge, button, empty, kindBadge, moment, name, pageHead, prose } from '../lib/widgets.js';
import { proposeUndo } from '../rules/change.js';
import { differenceView } from '../rules/difference.js';

function undoing(entry) {
  if (entry.undone_by) return badge(`undone by ${entry.undone_by}`);
  return entry.undoable && button([icon('undo'), 'Undo'], () => proposeUndo(entry.change, prose(entry.summary)),
    { class: 'small', 'aria-label': `Undo change ${entry.change}` });
}

const columns = [
  { title: 'Change', class: 'tight lead', cell: (entry) => h('div.tags', h('span.id', entry.change), kindBadge(entry.command)) },
  { title: 'What', class: 'lead', cell: (entry) => h('div', { class: entry.undone_by && 'undone' }, prose(entry.summary), differenceView(entry)) },
  { title: 'Who', class: 'who', cell: (entry) => h('div', entry.who ? name(entry.who) : 'an operator', entry.via && h('div.hint', `via ${entry.via}`)) },
  { title: 'When', class: 'tight', cell: (entry) => moment(entry.time) },
  { class: 'tight end', cell: undoing },
];

export function historyPage(params) {
  const query = new Query('history', params, ({ search }) => ({ search, limit: PAGE_SIZE }));
  return {
    load: () => query.load(),
    view: () => [
      pageHead('History', 'What operators have changed, newest first. An undo is previewed like any other change.'),
      list(query, {
        filters: searchFilter(query, 'search', 'Search the changes'),
        rows: (entries) => table(columns, entries, (entry) => entry.change),
        whenEmpty: empty('history', 'No changes yet', 'Each change that an operator makes appears here, and can be taken back.'),
      }),
    ],
  };
}
