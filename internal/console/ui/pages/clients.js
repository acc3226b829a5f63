import { h } from '../lib/dom.js';
import { choiceFilter, searchFilter } from '../lib/fields.js';
import { count } from '../lib/format.js';
import { linkedFilter, list, table } from '../lib/list.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { href, isInAddress, saveParams } from '../lib/route.js';
import { button, chips, empty, linkButton, name, pageHead, ruleLink } from '../lib/widgets.js';
import { presence, showClient } from './client.js';

const STATES = [['', 'All clients'], ['connected', 'Connected'], ['offline', 'Offline'], ['backlogged', 'With a backlog']];

const CONNECTED = new Map([['connected', true], ['offline', false]]);

const amount = (n) => h('span', { class: !n && 'hint' }, count(n));

const columns = (show) => [
  { title: 'Client', class: 'lead', cell: (c) => h('div', button(name(c.client), () => show(c), { class: 'link' }), c.user && h('div.hint', 'user ', name(c.user))) },
  { title: 'State', class: 'tight', cell: presence },
  { title: 'Subscriptions', cell: (c) => c.subscription_count > 0 && chips(c.subscriptions, (s) => name(s.group ? `$share/${s.group}/${s.filter}` : s.filter), c.subscription_count, 3) },
  { title: 'Rules', cell: (c) => c.rules?.length > 0 && chips(c.rules, ruleLink, c.rule_count, 4) },
  { title: 'Queued', class: 'number', cell: (c) => amount(c.queued) },
  { title: 'Unacknowledged', class: 'number', cell: (c) => amount(c.unacknowledged) },
];

const sessionless = (client) => empty('clients', 'It has no session now', [name(client), ' is not connected, and the broker keeps nothing for it.'],
  h('div.actions', linkButton('Its drops', href('drops', { client })), linkButton('Its rules', href('rules', { client })), linkButton('All clients', href('clients'))));

export function clientsPage(params) {
  const query = new Query('clients', params, ({ client, user, search, state }) =>
    ({ client, user, search, connected: CONNECTED.get(state), backlogged: state === 'backlogged' || undefined, limit: PAGE_SIZE }));
  const note = (show) => isInAddress(params) && saveParams(Object.assign(params, { show }));
  function show(c) {
    showClient(c, () => note(''));
    note(c.client);
  }
  let reopen = params.show;
  return {
    async load() {
      await query.load();
      const known = query.reply?.clients.find((c) => c.client === reopen);
      reopen = null;
      if (known && isInAddress(params)) show(known);
    },
    view: () => [
      pageHead('Clients', 'Every session, connected or not, with what it subscribes to and what waits for it.'),
      list(query, {
        filters: [
          searchFilter(query, 'search', 'Search the clients'), choiceFilter(query, 'state', 'State', STATES),
          linkedFilter(query, 'client', 'Client'), linkedFilter(query, 'user', 'User'),
        ],
        rows: (clients) => table(columns(show), clients, (c) => c.client),
        whenMissing: params.client && !params.search && !params.state && sessionless(params.client),
        whenEmpty: empty('clients', 'No clients yet', 'Connect any MQTT client to the broker, and it appears here.'),
      }),
    ],
  };
}
