import { h } from '../lib/dom.js';
import { choiceFilter, searchFilter } from '../lib/fields.js';
import { capital, count } from '../lib/format.js';
import { list, table } from '../lib/list.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { href } from '../lib/route.js';
import { clientLink, empty, linkButton, moment, name, pageHead, prose } from '../lib/widgets.js';

const REASONS = new Map([
  ['no_subscriber', 'Nobody was to receive it.'],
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

// For these reasons, the client that is named is the publisher.
const AT_THE_SOURCE = new Set(['no_subscriber', 'refused', 'store_full', 'over_quota']);

const reasonLabel = (reason) => capital(reason.replaceAll('_', ' '));

const explainLink = ({ client, topic, reason }) =>
  topic && linkButton('Explain', href('explain', { topic, client: AT_THE_SOURCE.has(reason) && client }), { class: 'small' });

const cause = (drop) => drop.cause && h('div', { class: drop.reason === 'map_failed' ? 'trouble' : 'hint' }, prose(drop.cause));

const columns = [
  { title: 'Reason', class: 'lead reason', cell: (drop) => h('div', h('strong', reasonLabel(drop.reason)), h('div.hint', REASONS.get(drop.reason)), cause(drop)) },
  { title: 'Topic', cell: (drop) => (drop.topic ? name(drop.topic) : h('span.hint', 'a whole queue')) },
  { title: 'Client', cell: (drop) => drop.client && clientLink(drop.client) },
  { title: 'Count', class: 'number', cell: (drop) => count(drop.count) },
  { title: 'Latest', class: 'tight', cell: (drop) => moment(drop.time) },
  { class: 'tight end', cell: explainLink },
];

export function dropsPage(params) {
  const query = new Query('drops', params, ({ client, topic, reason }) => ({ client, topic, reason, limit: PAGE_SIZE }));
  return {
    load: () => query.load(),
    view: () => [
      pageHead('Drops', 'What was not delivered, and why. The client is who missed it; if nobody did, who published it.'),
      list(query, {
        filters: [
          searchFilter(query, 'client', 'Client ID'), searchFilter(query, 'topic', 'Topic or filter'),
          choiceFilter(query, 'reason', 'Reason', [['', 'Any reason'], ...[...REASONS.keys()].map((reason) => [reason, reasonLabel(reason)])]),
        ],
        rows: (drops) => table(columns, drops, (drop) => JSON.stringify([drop.reason, drop.client, drop.topic])),
        whenEmpty: empty('check', 'Nothing was dropped', 'No message has been lost since the broker started.'),
      }),
    ],
  };
}
