import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { capital, count } from '../lib/format.js';
import { table } from '../lib/list.js';
import { empty, loading, moment, name, notice, pageHead } from '../lib/widgets.js';

const TONES = { leader: 'good', follower: 'good', joining: 'warn', damaged: 'bad', down: 'bad' };

const columns = [
  { title: 'Node', class: 'lead', cell: (n) => name(n.name) },
  { title: 'State', class: 'tight', cell: (n) => h('span.state', { class: TONES[n.state] }, capital(n.state)) },
  { title: 'Last heard', cell: (n) => moment(n.heard) },
  { title: 'Version', cell: (n) => n.version },
  { title: 'Model', cell: (n) => n.model?.split('/').at(-1) ?? 'None' },
  { title: 'Connections', class: 'number', cell: (n) => count(n.connections) },
  { title: 'Commits behind', class: 'number', cell: (n) => count(n.behind) },
];

// clusterNotice is for every page. A node that is cut off has no status, and its refusal is shown as an outage.
export function clusterNotice(cluster) {
  if (!cluster || cluster.healthy) return null;
  const serving = cluster.nodes.filter((n) => TONES[n.state] === 'good').length;
  return notice('warn', h('strong', 'The cluster is degraded.'), ` ${serving} of its ${cluster.size} nodes serve.`);
}

function nodes(status) {
  if (!status) return loading();
  if (!status.cluster) return empty('cluster', 'A single node', 'The config of this broker has no cluster section.');
  return h('div.card', table(columns, status.cluster.nodes, (n) => n.name));
}

export const clusterPage = () => ({
  view: () => [pageHead('Cluster', 'Every node serves its own connections and keeps a copy of the store. The leader routes and commits.'), nodes(app.status)],
});
