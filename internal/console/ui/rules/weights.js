// Edits a split's members. They are a list of {id, weight}, since any text can be a client ID.
import { app } from '../lib/app.js';
import { focusInDialog } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { icon } from '../lib/icons.js';
import { tidy } from '../lib/names.js';
import { button, iconButton } from '../lib/widgets.js';
import { percent } from './summary.js';

let serial = 0;

const member = (id = '', weight = 50) => ({ key: ++serial, id, given: id, weight: String(weight) });

export const membersOf = (weights) => (weights ? Object.entries(weights).map((entry) => member(...entry)) : [member(), member()]);

export function weightsOf(members) {
  const weights = Object.fromEntries(members.map(({ id, given, weight }) => [id === given ? id : tidy(id), Number(weight)]));
  if (Object.keys(weights).length < members.length) throw new Error('a client is listed twice');
  return weights;
}

export function weightsField(members) {
  const total = members.reduce((sum, m) => sum + Number(m.weight), 0);
  const input = (m, property, props) => h('input', {
    ...props, required: true, value: m[property],
    oninput(event) {
      m[property] = event.target.value;
      app.redraw();
    },
  });
  const rearrange = (edit, focus) => () => {
    edit();
    app.redraw();
    focusInDialog(focus);
  };
  const row = (m, i) => h('li', { key: m.key },
    input(m, 'id', { type: 'text', 'aria-label': `Client ID of member ${i + 1}`, placeholder: 'client ID', spellcheck: 'false', autocapitalize: 'off' }),
    input(m, 'weight', { type: 'number', min: 0, step: 'any', 'aria-label': `Weight of member ${i + 1}` }),
    h('span.meter', h('i', { style: { width: percent(m.weight, total) } })),
    h('span.share', percent(m.weight, total)),
    iconButton('close', `Remove member ${i + 1}`, rearrange(() => members.splice(i, 1), '.weights > .button')));
  return h('fieldset.field.weights', { key: 'weights' },
    h('legend', 'Members and weights'),
    h('ul', members.map(row)),
    button([icon('plus'), 'Add a member'], rearrange(() => members.push(member()), '.weights li:last-child input'), { class: 'small' }),
    h('small', 'A weight of 0 drains a member.'));
}
