// The home page: the broker's main figures, and the live map.
import { app } from '../lib/app.js';
import { sparkline } from '../lib/chart.js';
import { h } from '../lib/dom.js';
import { choiceFilter, searchFilter } from '../lib/fields.js';
import { clip, count, rate } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { linkedFilter } from '../lib/list.js';
import { Query } from '../lib/query.js';
import { href, listOf, listParam } from '../lib/route.js';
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

// insideFilter names the box that was last looked into, and leads back out of it.
function insideFilter(query) {
  const path = listOf(query.params.inside);
  const label = path.at(-1)?.match(/:(.*)/s)?.[1] ?? 'others';
  return path.length > 0 && button(['Inside: ', h('code', clip(label, 32)), icon('close')],
    () => query.filter({ inside: listParam(path.slice(0, -1)) }), { class: 'token', title: 'Leave this box' });
}

export function mapPage(params) {
  const query = new Query('traffic', params, ({ search, client, topic, limit, inside }) =>
    ({ search, client, topic, inside: listOf(inside).length ? listOf(inside) : undefined, limit: Number(limit) || USUAL_LIMIT }));
  const graph = new Graph(params);
  const invitation = new Invitation();

  function content(traffic) {
    if (query.refusal) return h('div.padded', problem(query.refusal));
    if (!traffic) return loading();
    // The first reply has only the rules, and the map would jump when the traffic came.
    if (!traffic.seconds) return empty('charts', 'Listening…', 'The broker measures traffic only while somebody is looking.');
    if (traffic.nodes?.length) return graph.view(traffic);
    if (query.filtered) return empty('explain', 'No traffic matches', 'Try a wider filter.', button('Clear the filters', () => query.clear()));
    return empty('map', 'All is quiet', ['Publish a message, and its path appears here. One that is refused shows in ',
      h('a', { href: href('drops') }, 'Drops'), '. To see a simulated fleet, run ', h('code', 'vtmq demo'), '.']);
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
          linkedFilter(query, 'client', 'Client'), linkedFilter(query, 'topic', 'Topic'), insideFilter(query),
          traffic?.left_out > 0 && h('span.hint', `The ${count(traffic.left_out)} quietest flows are left out.`)),
        content(traffic)),
    ];
  }
  return { view, load: () => Promise.all([query.load(), invitation.load()]) };
}
