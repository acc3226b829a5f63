// The dialog about one client.
import { app } from '../lib/app.js';
import { openDialog } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { count, plural } from '../lib/format.js';
import { Query } from '../lib/query.js';
import { href } from '../lib/route.js';
import { button, chips, facts, linkButton, moment, name, notice, ruleLink } from '../lib/widgets.js';
import { proposeChange } from '../rules/change.js';
import { ban } from './bans.js';

export const presence = (c) => h('div',
  h('span.state', { class: c.connected && 'good' }, c.connected ? 'Connected' : 'Offline'), c.node && h('span.hint', ' at ', name(c.node)),
  c.since && h('span.hint', ' · ', moment(c.since)));

const SETTINGS = [['group', 'shared in'], ['name', 'named'], ['when', 'when'], ['priority', 'priority'], ['max_load', 'max load'], ['parent', 'within']];

const subscription = (s) => h('li', name(s.filter), h('span.qualifiers', h('span', `QoS ${s.qos ?? 0}`),
  SETTINGS.filter(([field]) => s[field]).map(([field, label]) => h('span', `${label} `, name(String(s[field]))))));

const peers = (links) => links?.length > 0 && chips(links, (link) => [name(link.client), h('span.hint', ` ${plural(link.messages, 'message')}`)]);

export const kick = (client) => proposeChange({
  title: () => 'Kick a client', verb: () => 'Kick', done: 'The session has ended.', danger: true,
  about: ['This disconnects ', name(client), ', discards its subscriptions and queue, and publishes its will. It cannot be undone.'],
  request: () => ['kick', { client, exact: true }],
});

export function showClient(known, closed) {
  const { client } = known;
  const query = new Query('clients', {}, () => ({ client }));
  function view() {
    // An ID that holds * matches others too.
    const latest = query.reply ? query.reply.clients?.find((c) => c.client === client) : known;
    const c = latest ?? known;
    return [
      h('div.body', { tabindex: -1, autofocus: true },
        !latest && notice('warn', 'This session has ended.'),
        facts(
          ['State', presence(c)], ['User', c.user && name(c.user)], ['Address', c.address], ['Dummy topic', name(c.dummy_topic)],
          ['Session', c.persistent ? 'Outlives the connection' : 'Ends with the connection'],
          ['Queue', `${count(c.queued)} queued, ${count(c.unacknowledged)} unacknowledged`],
          ['Rules', c.rules?.length > 0 && chips(c.rules, ruleLink, c.rule_count, 40)],
          ['Listens for peers at', c.direct?.address], ['Sends direct to', peers(c.direct?.to)], ['Gets direct from', peers(c.direct?.from)]),
        c.subscription_count > 0 && h('section', h('h3', 'Subscriptions'), h('ul.rows', c.subscriptions.map(subscription)),
          c.subscription_count > c.subscriptions.length && h('p.hint', `and ${count(c.subscription_count - c.subscriptions.length)} more`))),
      h('footer', latest && h('div.actions.apart', button('Kick', () => kick(client)), app.status?.auth && button('Ban', () => ban({ client }))),
        linkButton('Its drops', href('drops', { client })), c.connected && linkButton('Show on the map', href('', { client }))),
    ];
  }
  openDialog({ title: () => name(client), load: () => query.load(), view, closed });
}
