// A list of which the first rows show, and the rest can be unfolded.
import { h } from './dom.js';
import { count } from './format.js';

const ROWS_SHOWN = 6;

// total counts the rows that the broker did not send too.
export function foldedList(selector, rows, total = rows.length, shown = ROWS_SHOWN) {
  const more = (from) => `and ${count(total - Math.min(from, rows.length))} more`;
  if (rows.length <= shown) return [h(selector, rows), total > rows.length && h('p.hint', more(shown))];
  return [
    h(selector, rows.slice(0, shown)),
    h('details.folded', h('summary.hint', more(shown)), h(selector, rows.slice(shown)),
      total > rows.length && h('p.hint', `The last ${count(total - rows.length)} are not listed.`)),
  ];
}
