import { h } from '../lib/dom.js';
import { choiceFilter, searchFilter } from '../lib/fields.js';
import { count } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { linkedFilter, list, table } from '../lib/list.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { href } from '../lib/route.js';
import { badge, button, empty, kindBadge, linkButton, pageHead } from '../lib/widgets.js';
import { addRule, editRule, removeRule } from '../rules/editor.js';
import { kinds } from '../rules/kinds.js';
import { ruleProgress } from '../rules/progress.js';
import { ruleSummary } from '../rules/summary.js';

const OWNERS = [['', 'Any owner'], ['operator', 'Operators'], ['config', 'Config file'], ['client', 'Clients’ own'], ['learned', 'Learned']];

export function ruleActions(rule) {
  if (rule.owner === 'config') return h('span.hint', 'Set in the config file');
  const action = (label, run) => button(label, () => run(rule), { class: 'small', 'aria-label': `${label} ${rule.id}` });
  // Editing a client's own rule would make it an operator's, with more rights.
  return h('div.actions', rule.owner === 'operator' && !rule.draining && action('Edit', editRule), action('Remove', removeRule));
}

const columns = [
  { title: 'Rule', class: 'tight lead', cell: (rule) => h('div.tags', h('span.id', rule.id), kindBadge(rule.kind), rule.owner !== 'operator' && badge(rule.owner)) },
  { title: 'Does', class: 'lead', cell: ruleSummary },
  { title: 'State', class: 'lead', cell: ruleProgress },
  { title: 'Messages', class: 'number', cell: (rule) => count(rule.messages) },
  { class: 'tight end', cell: ruleActions },
];

export const rulesTable = (rules) => table(columns, rules, (rule) => rule.id);

const ended = (id) => empty('history', 'This rule is no longer in force', 'It has been removed, undone or replaced by an edit.',
  linkButton('See it in History', href('history', { search: `${id} (` })));

export function rulesPage(params) {
  const query = new Query('rules', params, ({ id, kind, owner, client, search }) => ({ id, kind, owner, client, search, limit: PAGE_SIZE }));
  return {
    load: () => query.load(),
    view: () => [
      pageHead('Rules', 'What joins publishers, topics and subscribers. Every change is previewed first.',
        button([icon('plus'), 'Add a rule'], () => addRule(), { class: 'primary' })),
      list(query, {
        filters: [
          searchFilter(query, 'search', 'Search the rules'),
          choiceFilter(query, 'kind', 'Kind', [['', 'Any kind'], ...[...kinds.keys(), 'quota'].map((kind) => [kind, kind])]),
          choiceFilter(query, 'owner', 'Owner', OWNERS),
          linkedFilter(query, 'id', 'Rule'), linkedFilter(query, 'client', 'Client'),
        ],
        rows: rulesTable,
        whenMissing: params.id && !params.search && !params.kind && !params.owner && ended(params.id),
        whenEmpty: empty('rules', 'No rules yet', 'With no rules, vtmq is an ordinary MQTT broker.', linkButton('Rename a topic', href('migrate'))),
      }),
    ],
  };
}
