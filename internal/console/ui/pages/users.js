import { h } from '../lib/dom.js';
import { checkField, lines, linesField, searchFilter, textField } from '../lib/fields.js';
import { icon } from '../lib/icons.js';
import { linkedFilter, list, table } from '../lib/list.js';
import { withLogins } from '../lib/logins.js';
import { nameField, nameOf } from '../lib/names.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { href } from '../lib/route.js';
import { badge, button, chips, empty, name } from '../lib/widgets.js';
import { proposeChange } from '../rules/change.js';
import { ban } from './bans.js';

// editUser adds one if before has no name.
function editUser(before) {
  const isNew = !before.user;
  const values = { tenant: before.tenant, operator: Boolean(before.operator), acl: before.acl?.join('\n') };
  proposeChange({
    title: () => (isNew ? 'Add a user' : ['Edit the user ', name(before.user)]), verb: () => 'Save', done: 'The user is saved.', undoable: true,
    form: () => h('div.fields',
      isNew && nameField(values, 'user', { label: 'User name', required: true, autofocus: true }),
      h('div.half', textField(values, 'password', {
        label: 'Password', type: 'password', autocomplete: 'new-password', required: isNew, autofocus: !isNew, hint: isNew ? 'It is never shown again.' : 'Left empty, it stays as it is.',
      })),
      h('div.half', nameField(values, 'tenant', { label: 'Tenant', hint: 'Optional. Its clients get topics of their own.' })),
      linesField(values, 'acl', { label: 'Its own rights', rows: 3, placeholder: 'topic write sensors/1/#', hint: 'Optional. A topic or pattern line of an ACL file on each line.' }),
      checkField(values, 'operator', { label: 'Operator: it may run every command, and open this console' })),
    request() {
      const acl = lines(values.acl).map((line) => line.trim()).filter(Boolean);
      const tenant = nameOf(values, 'tenant');
      const login = { user: before.user ?? nameOf(values, 'user'), password: values.password };
      // Only replace takes a tenant or rights away. An empty list of rights is not the same as none, so a user that has one keeps it.
      if (!isNew && ((before.tenant && !tenant) || (before.acl?.length > 0 && acl.length === 0))) {
        return ['user', { ...login, tenant, operator: values.operator, acl: acl.length > 0 || before.acl?.length === 0 ? acl : undefined, replace: true }];
      }
      // What the form has not changed is left out, so that it cannot overwrite another operator's change.
      const edited = (now, was) => (String(now) === String(was) ? undefined : now);
      return ['user', { ...login, tenant: edited(tenant, isNew ? '' : before.tenant), operator: edited(values.operator, Boolean(before.operator)), acl: edited(acl, before.acl ?? []) }];
    },
  });
}

const deleteUser = ({ user }) => proposeChange({
  title: () => 'Delete a user', verb: () => 'Delete', done: 'The user is deleted.', danger: true, undoable: true,
  about: ['This ends the connections of ', name(user), '. Its sessions stay, with no rights.'], request: () => ['user', { user, delete: true }],
});

function actions(u) {
  const action = (label, run) => button(label, run, { class: 'small', 'aria-label': `${label} ${u.user}` });
  return h('div.actions', action('Edit', () => editUser(u)), action('Ban', () => ban({ user: u.user })), action('Delete', () => deleteUser(u)));
}

const rights = ({ acl }) => (acl?.length > 0 ? chips(acl, name, acl.length, 4) : h('span.hint', acl ? 'An empty list' : 'None of its own'));

const columns = [
  { title: 'User', class: 'lead', cell: (u) => h('div.tags', h('a.quiet', { href: href('clients', { user: u.user }) }, name(u.user)), u.operator && badge('operator', 'warn')) },
  { title: 'Tenant', cell: (u) => u.tenant && h('a.quiet', { href: href('tenants', { search: u.tenant }) }, name(u.tenant)) },
  { title: 'Rights', cell: rights },
  { class: 'tight end', cell: actions },
];

export function usersPage(params) {
  const query = new Query('users', params, ({ search, tenant }) => ({ search, tenant, limit: PAGE_SIZE }));
  return withLogins('Users', 'The logins that the broker stores. Those of a password file, a token or a login service are not listed.', {
    query, action: button([icon('plus'), 'Add a user'], () => editUser({ tenant: params.tenant }), { class: 'primary' }),
    view: () => list(query, {
      filters: [searchFilter(query, 'search', 'Search the users'), linkedFilter(query, 'tenant', 'Tenant')],
      rows: (users) => table(columns, users, (u) => u.user),
      whenEmpty: empty('clients', 'No stored users', 'Add one, and it can log in at once.'),
    }),
  });
}
