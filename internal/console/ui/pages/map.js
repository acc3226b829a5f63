// The home page: the broker's main figures, and the live map.
import { app } from '../lib/app.js';
import { sparkline } from '../lib/chart.js';
import { h } from '../lib/dom.js';
import { choiceFilter, searchFilter } from '../lib/fields.js';
import { count, rate } from '../lib/format.js';
import { linkedFilter } from '../lib/list.js';
import { Query } from '../lib/query.js';
import { href } from '../lib/route.js';
import { button, empty, loading, pageHead, problem } from '../lib/widgets.js';
import { Graph } from '../map/graph.js';
import { Invitation } from '../map/invitation.js';
import { rename } from '../rules/editor.js';

const USUAL_LIMIT = 12;
const DETAIL = [['6', 'Less detail'], ['', 'Usual detail'], ['24', 'More detail'], ['60', 'Most detail']];

function keyFigures(status) {
  const samples = status?.samples ?? [];
  const tile = (label, field, value, target) =>
    h('a.tile', { href: target }, h('span.hint', label), h('strong', status ? value : '–'), sparkline(samples, field));
  return h('div.card.tiles',
    tile('Connected', 'connected', count(status?.connected), href('clients')),
    tile('Received', 'received', rate(samples.at(-1)?.received), href('charts')),
    tile('Sent', 'sent', rate(samples.at(-1)?.sent), href('charts')),
    tile('Backlog', 'queued', count(status?.queued), href('clients', { state: 'backlogged' })));
}

export function mapPage(params) {
  const query = new Query('traffic', params, ({ search, client, topic, limit }) => ({ search, client, topic, limit: Number(limit) || USUAL_LIMIT }));
  const graph = new Graph();
  const invitation = new Invitation();

  function content(traffic) {
    if (query.refusal) return h('div.padded', problem(query.refusal));
    if (!traffic) return loading();
    // The first reply has only the rules, and the map would jump when the traffic came.
    if (!traffic.seconds) return empty('charts', 'Listening…', 'The broker measures traffic only while somebody is looking.');
    if (traffic.nodes?.length) return graph.view(traffic);
    if (query.filtered) return empty('explain', 'No traffic matches', 'Try a wider filter.', button('Clear the filters', () => query.clear()));
    return empty('map', 'All is quiet', ['Publish a message, and its path appears here. To see a simulated fleet, run ', h('code', 'vtmq demo'), '.']);
  }

  function view() {
    const traffic = query.reply?.traffic;
    const invited = invitation.view(traffic);
    return [
      pageHead('Map', 'Where messages are going now. Select a box or a line for more.', button('Rename a topic', () => rename(), { class: !invited && 'primary' })),
      keyFigures(app.status),
      invited,
      h('section.card',
        h('div.toolbar', { role: 'search' },
          searchFilter(query, 'search', 'Search clients and topics'), choiceFilter(query, 'limit', 'Detail', DETAIL),
          linkedFilter(query, 'client', 'Client'), linkedFilter(query, 'topic', 'Topic'),
          traffic?.left_out > 0 && h('span.hint', `The ${count(traffic.left_out)} quietest flows are left out.`)),
        content(traffic)),
    ];
  }
  return { view, load: () => Promise.all([query.load(), invitation.load()]) };
}
