import { h } from '../lib/dom.js';
import { searchFilter } from '../lib/fields.js';
import { bytes, count } from '../lib/format.js';
import { list, table } from '../lib/list.js';
import { withLogins } from '../lib/logins.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { href } from '../lib/route.js';
import { empty, linkButton, name } from '../lib/widgets.js';

// This row sums up the tenants past the first thousand, so nothing can be looked up under its name.
const OTHERS = '(others)';

const linked = (tenant, number, text, target) => (number > 0 && tenant !== OTHERS ? h('a', { href: target }, text) : h('span', { class: !number && 'hint' }, text));

function links({ tenant }) {
  const link = (label, target) => linkButton(label, target, { class: 'small', 'aria-label': `${label} of ${tenant}` });
  return tenant !== OTHERS && h('div.actions',
    link('Topics', href('topics', { search: `$tenant/${tenant}/#` })), link('Unrouted', href('unrouted', { tenant })), link('Quotas', href('quotas', { tenant })));
}

const columns = [
  { title: 'Tenant', class: 'lead', cell: (t) => name(t.tenant) },
  { title: 'Stored users', class: 'number', cell: ({ tenant, users }) => linked(tenant, users, count(users), href('users', { tenant })) },
  { title: 'Connected', class: 'number', cell: (t) => linked(t.tenant, t.sessions, `${count(t.connected)} of ${count(t.sessions)}`, href('clients', { client: `$tenant/${t.tenant}/*` })) },
  { title: 'Queued', class: 'number', cell: (t) => (t.queued > 0 ? `${count(t.queued)} (${bytes(t.queued_bytes)})` : h('span.hint', '0')) },
  { title: 'Received', class: 'number', cell: (t) => count(t.received) },
  { class: 'tight end', cell: links },
];

export function tenantsPage(params) {
  const query = new Query('tenants', params, ({ search }) => ({ search, limit: PAGE_SIZE }));
  return withLogins('Tenants', 'Customers that each have topics and client IDs of their own.', {
    query,
    view: () => list(query, {
      filters: searchFilter(query, 'search', 'Search the tenants'),
      rows: (tenants) => table(columns, tenants, (t) => t.tenant),
      whenEmpty: empty('clients', 'No tenants', 'A tenant exists as soon as a login names it.', linkButton('Go to Users', href('users'))),
    }),
  });
}
