// The form that sets a quota.
import { h } from '../lib/dom.js';
import { textField } from '../lib/fields.js';
import { bytes } from '../lib/format.js';
import { keepAsItIs, nameField, nameOf } from '../lib/names.js';
import { proposeChange } from './change.js';
import { holderOf, HOLDERS, LIMITS } from './limits.js';

// sizeText has a unit only if that loses nothing.
function sizeText(size) {
  const power = [3, 2, 1, 0].find((n) => size % 1000 ** n === 0);
  return `${size / 1000 ** power}${['', 'KB', 'MB', 'GB'][power]}`;
}

// editQuota adds one if rule has no ID.
export function editQuota(rule) {
  const values = {};
  for (const { field, show } of LIMITS) values[field] = rule[field] ? (show === bytes ? sizeText : String)(rule[field]) : '';
  for (const [field] of HOLDERS) {
    values[field] = rule[field];
    keepAsItIs(values, field);
  }
  proposeChange({
    title: () => (rule.id ? `Edit quota ${rule.id}` : 'Add a quota'), verb: () => 'Save', done: 'The quota is in force.', undoable: true,
    rule, reopen: editQuota,
    form: () => [
      rule.id ? h('p', 'For ', holderOf(rule), '.') : h('p', 'Give a tenant, a user or a client ID. With * for any text, each one that matches has the limits for itself.'),
      !rule.id && h('div.fields.thirds', HOLDERS.map(([field, label], i) => nameField(values, field, { label, autofocus: i === 0 }))),
      h('div.fields.thirds', LIMITS.map(({ field, title, placeholder }, i) => textField(values, field, { label: title, placeholder, autofocus: Boolean(rule.id) && i === 0 }))),
      h('p.hint', 'An empty field is no limit. A client past a rate is slowed, and loses nothing.'),
    ],
    // A limit that is left out stays as it was, and 0 removes it.
    request: () => ['quota', Object.fromEntries([
      ...HOLDERS.map(([field]) => [field, nameOf(values, field)]), ...LIMITS.map(({ field }) => [field, values[field].trim() || (rule.id ? 0 : '')]),
    ])],
  });
}
