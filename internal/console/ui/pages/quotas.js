import { h } from '../lib/dom.js';
import { searchFilter } from '../lib/fields.js';
import { icon } from '../lib/icons.js';
import { linkedFilter, list, table } from '../lib/list.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { button, empty, pageHead, ruleLink } from '../lib/widgets.js';
import { holderOf, LIMITS } from '../rules/limits.js';
import { editQuota } from '../rules/quota.js';
import { ruleActions } from './rules.js';

const NEARLY_FULL = 0.8;

function gauge({ field, show }, { limits, use }) {
  if (!limits[field]) return null;
  const share = use[field] / limits[field];
  return h('div.gauge', { class: share >= 1 ? 'bad' : share >= NEARLY_FULL && 'warn' },
    h('span', show(use[field]), h('span.hint', ` of ${show(limits[field])}`)), h('span.meter', h('i', { style: { width: `${100 * Math.min(share, 1)}%` } })));
}

export function quotasPage(params) {
  const query = new Query('quotas', params, ({ search, tenant }) => ({ search, tenant, limit: PAGE_SIZE }));
  // A row is one holder, with the limits of all quotas that match it. It is the rule that can be edited.
  const rules = new Query('rules', {}, () => ({ kind: 'quota' }));
  const ruleOf = ({ id }) => rules.reply?.rules.find((rule) => rule.id === id);
  const columns = [
    { title: 'For', class: 'lead', cell: (q) => h('div', holderOf(q), h('div.hint', ruleLink(q.id), ` · ${q.quota}`)) },
    ...LIMITS.map((limit) => ({ title: limit.title, cell: (q) => gauge(limit, q) })),
    { class: 'tight end', cell: (q) => ruleOf(q) && ruleActions(ruleOf(q)) },
  ];
  return {
    load: () => Promise.all([query.load(), rules.load()]),
    view: () => [
      pageHead('Quotas', 'What each tenant, user and client uses, beside its limits.',
        button([icon('plus'), 'Add a quota'], () => editQuota({ tenant: params.tenant }), { class: 'primary' })),
      list(query, {
        filters: [searchFilter(query, 'search', 'Search the quotas'), linkedFilter(query, 'tenant', 'Tenant')],
        rows: (quotas) => table(columns, quotas, (q) => JSON.stringify([q.id, q.tenant, q.user, q.client])),
        whenEmpty: empty('charts', 'No quotas', 'A quota keeps one tenant, user or client from using up the broker.'),
      }),
    ],
  };
}
