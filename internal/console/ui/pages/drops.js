import { h } from '../lib/dom.js';
import { choiceFilter, searchFilter } from '../lib/fields.js';
import { capital, count } from '../lib/format.js';
import { linkedFilter, list, table } from '../lib/list.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { href } from '../lib/route.js';
import { clientLink, empty, isWhole, linkButton, moment, name, pageHead, prose, ruleLink } from '../lib/widgets.js';

const REASONS = new Map([
  ['no_subscriber', 'Nobody was to receive it.'],
  ['read_denied', 'It had subscribers, and the ACL lets none of them read it.'],
  ['not_kept', 'A replay fell behind what its recording keeps. Each gap counts once.'],
  ['offline', 'QoS 0, and the subscriber was not connected.'],
  ['slow_consumer', 'QoS 0, and the subscriber was too far behind.'],
  ['expired', 'Its expiry interval passed in a queue.'],
  ['too_large', 'It exceeds the subscriber’s maximum packet size.'],
  ['session_ended', 'It was queued for a session that ended.'],
  ['queue_full', 'The queue was at limits.max_queue.'],
  ['not_authorized', 'The client may not use the topic.'],
  ['refused', 'The topic or a property was refused.'],
  ['store_full', 'It had to be stored, and the store was full.'],
  ['filtered', 'A condition did not hold, or a program gave no result.'],
  ['max_load', 'QoS 0, and the subscription was at its max_load.'],
  ['discarded', 'An operator discarded the backlog that it was in.'],
  ['damaged', 'It could not be read from the store.'],
  ['map_failed', 'A rule’s program failed on it.'],
  ['no_unmap', 'With no unmap, what is published on the new name is not delivered under the old one, and nothing comes in over a bridge.'],
  ['over_quota', 'It would have taken a tenant, user or client past its quota.'],
]);

const reasonLabel = (reason) => capital(reason.replaceAll('_', ' '));

// explainLink carries the dropped message over. A payload that the reply has only the start of is named by its drop.
function explainLink({ id, topic, actual, message }) {
  const link = (label, params) => linkButton(label, href('explain', params), { class: 'small' });
  if (!message) return /^(?!\$me|\$find)./.test(actual ?? topic) && link('Explain the topic', { topic: actual ?? topic, drop: 'other' });
  const { client, user, qos, retain } = message;
  const asked = { topic: message.topic, client, user, qos: String(qos), retain };
  if (message.hidden || message.cut) return link('Explain', { ...asked, drop: message.hidden ? 'hidden' : 'cut' });
  // A form would change a carriage return.
  if (!isWhole(message) || message.payload?.includes('\r')) return link('Explain', { ...asked, payload_of: id });
  return link('Explain', { ...asked, payload: message.payload ?? message.payload_base64, base64: Boolean(message.payload_base64) });
}

function topicCell({ topic, actual, message }) {
  if (!topic) return h('span.hint', 'a whole queue');
  return h('div', name(topic), actual && h('div.hint', 'actual topic ', name(actual)),
    message && ![topic, actual].includes(message.topic) && h('div.hint', 'published on ', name(message.topic)));
}

// The receiver can be a rule or a group, which has no place among the clients.
function clientCell({ client, message }) {
  const receiver = /^r\d+$/.test(client) ? ruleLink(client) : /^(split |\$share\/)/.test(client) ? name(client) : client && clientLink(client);
  return h('div', receiver, message?.user && message.client === client && h('div.hint', 'user ', name(message.user)),
    message && message.client !== client && h('div.hint', 'from ', name(message.client)));
}

const cause = (drop) => drop.cause && h('div', { class: drop.reason === 'map_failed' ? 'trouble' : 'hint' }, prose(drop.cause));

const columns = [
  { title: 'Reason', class: 'lead reason', cell: (drop) => h('div', h('strong', reasonLabel(drop.reason)), h('div.hint', REASONS.get(drop.reason)), cause(drop)) },
  { title: 'Topic', cell: topicCell },
  { title: 'Client', cell: clientCell },
  { title: 'Rule', class: 'tight', cell: (drop) => drop.rule && ruleLink(drop.rule) },
  { title: 'Count', class: 'number', cell: (drop) => count(drop.count) },
  { title: 'Latest', class: 'tight', cell: (drop) => moment(drop.time) },
  { class: 'tight end', cell: explainLink },
];

export function dropsPage(params) {
  const query = new Query('drops', params, ({ search, client, topic, reason }) => ({ search, client, topic, reason, limit: PAGE_SIZE }));
  return {
    load: () => query.load(),
    view: () => [
      pageHead('Drops', 'What was not delivered, and why. The client is who missed it; if nobody did, who published it.'),
      list(query, {
        filters: [
          searchFilter(query, 'search', 'Search the drops'),
          choiceFilter(query, 'reason', 'Reason', [['', 'Any reason'], ...[...REASONS.keys()].map((reason) => [reason, reasonLabel(reason)])]),
          linkedFilter(query, 'client', 'Client'), linkedFilter(query, 'topic', 'Topic'),
        ],
        rows: (drops) => table(columns, drops, (drop) => drop.id),
        whenEmpty: empty('check', 'Nothing was dropped', 'No message has been lost since the broker started.'),
      }),
    ],
  };
}
