import { h } from '../lib/dom.js';
import { choiceField, searchFilter } from '../lib/fields.js';
import { duration } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { list, table } from '../lib/list.js';
import { withLogins } from '../lib/logins.js';
import { keepAsItIs, nameField, nameOf } from '../lib/names.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { badge, button, empty, moment, name } from '../lib/widgets.js';
import { proposeChange } from '../rules/change.js';

const KINDS = new Map([
  ['user', ['User', 'Every client that logs in under this name.']],
  ['client', ['Client ID', 'A device can choose another ID, so ban a stolen one by its user. A tenant’s is $tenant/NAME/ID.']],
  ['address', ['Address', 'An IP address, or a network such as 203.0.113.0/24.']],
]);

const LENGTHS = [['', 'Until it is lifted'], ['1h', 'An hour'], ['24h', 'A day'], ['7d', 'A week'], ['30d', '30 days']];

const kindOf = (target) => [...KINDS.keys()].find((kind) => target[kind]) ?? 'user';

const targetOf = (b) => (b.tenant ? `$tenant/${b.tenant}/${b.client}` : b[kindOf(b)]);

// ban opens the form, with the user, client or address that target has.
export function ban(target = {}) {
  const values = { kind: kindOf(target), target: targetOf(target) };
  keepAsItIs(values, 'target');
  proposeChange({
    title: () => 'Ban', verb: () => 'Ban', done: 'The ban is in force.', danger: true, undoable: true,
    form() {
      const [label, hint] = KINDS.get(values.kind);
      return [
        h('p', 'A ban disconnects at once, and keeps out. Sessions stay until they expire or are kicked.'),
        h('div.fields',
          h('div.half', choiceField(values, 'kind', { label: 'By', options: [...KINDS].map(([kind, [title]]) => [kind, title]) })),
          h('div.half', choiceField(values, 'for', { label: 'For', options: LENGTHS })),
          nameField(values, 'target', { label, hint, required: true, autofocus: true })),
      ];
    },
    request: () => ['ban', { [values.kind]: nameOf(values, 'target'), for: values.for }],
  });
}

const lift = ({ client, tenant, user, address }) => proposeChange({
  title: () => 'Lift a ban', verb: () => 'Lift the ban', done: 'The ban is lifted.', undoable: true, request: () => ['unban', { client, tenant, user, address }],
});

const columns = [
  { title: 'Banned', class: 'lead', cell: (b) => h('div.tags', badge(kindOf(b)), name(targetOf(b))) },
  { title: 'By', cell: (b) => name(b.who) },
  { title: 'Since', class: 'tight', cell: (b) => moment(b.since) },
  { title: 'Ends', class: 'tight', cell: (b) => (b.until ? `in ${duration(Math.max(0, (new Date(b.until) - Date.now()) / 1000))}` : 'When it is lifted') },
  { class: 'tight end', cell: (b) => button('Lift', () => lift(b), { class: 'small', 'aria-label': `Lift the ban of ${targetOf(b)}` }) },
];

export function bansPage(params) {
  const query = new Query('bans', params, ({ search }) => ({ search, limit: PAGE_SIZE }));
  return withLogins('Bans', 'The users, clients and addresses that are kept out.', {
    query, action: button([icon('plus'), 'Add a ban'], () => ban(), { class: 'primary' }),
    view: () => list(query, {
      filters: searchFilter(query, 'search', 'Search the bans'),
      rows: (bans) => table(columns, bans, (b) => `${kindOf(b)} ${targetOf(b)}`),
      whenEmpty: empty('check', 'Nobody is banned', 'Ban a stolen or misbehaving device here, or from its row under Clients or Users.'),
    }),
  });
}
