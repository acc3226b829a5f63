// Shows what an entry of the history has changed.
import { h } from '../lib/dom.js';
import { foldedList } from '../lib/folded.js';
import { arrow, prose } from '../lib/widgets.js';

const sign = (text, label) => h('span.sign', { role: 'img', 'aria-label': label }, text);

const ruleLine = (text, label) => (rule) => h('li', { class: label.toLowerCase() }, sign(text, label), h('code', prose(rule)));

const value = (text) => (text ? h('code', prose(text)) : h('span.hint', 'none'));

export function differenceView(entry) {
  const { added = [], removed = [], edits = [], summary } = entry;
  const { added_count: addedCount = 0, removed_count: removedCount = 0, edit_count: editCount = 0 } = entry;
  const several = new Set(edits.map((edit) => edit.of)).size > 1;
  const editLine = (edit) => h('li.edited', sign('~', 'Edited'),
    h('span', h('span.hint', `${edit.field}${several ? ` of ${edit.of}` : ''} `), value(edit.before), arrow(), value(edit.after)));
  const rules = [...removed.map(ruleLine('−', 'Removed')), ...added.map(ruleLine('+', 'Added'))];
  // One rule, or one edit, is in the summary already.
  const repeats = rules.length === 1 ? [...removed, ...added][0].includes(summary) : addedCount === 1 && removedCount === 1 && editCount > 0;
  return [
    edits.length > 0 && foldedList('ul.diff.compact', edits.map(editLine), editCount),
    rules.length > 0 && !repeats && foldedList('ul.diff.compact', rules, addedCount + removedCount),
  ];
}
