import { change } from '../lib/api.js';
import { app } from '../lib/app.js';
import { closeDialog, openDialog } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { form } from '../lib/fields.js';
import { capital, count } from '../lib/format.js';
import { table } from '../lib/list.js';
import { toast } from '../lib/toast.js';
import { badge, button, empty, loading, moment, name, notice, pageHead, problem, prose } from '../lib/widgets.js';

const TONES = { leader: 'good', follower: 'good', damaged: 'bad', down: 'bad' };
const ACTIONS = {
  leader: ['drain', 'remove'], follower: ['drain', 'remove'], draining: ['resume', 'remove'], drained: ['resume', 'remove'],
  joining: ['remove'], damaged: ['remove'], down: ['remove'],
};

// propose shows what a dry run says of a change to a node, and makes the change once that is confirmed.
function propose(action, node) {
  let note = null, error = null, busy = false;
  async function run(dryRun) {
    [busy, error] = [true, null];
    try {
      ({ note } = await change('cluster', { [action]: node, dry_run: dryRun }));
      if (!dryRun) {
        closeDialog();
        toast(`${note}.`);
      }
    } catch (failure) {
      [note, error] = [null, failure.message];
    }
    busy = false;
    app.redraw();
  }
  const ready = () => !busy && note !== null;
  run(true);
  openDialog({
    title: () => [capital(action), ' ', name(node)],
    view: () => form({ 'aria-busy': busy }, () => ready() && run(false),
      h('div.body', { tabindex: -1, autofocus: true }, note ? h('p', prose(note)) : busy && loading(), problem(error)),
      h('footer', button('Cancel', closeDialog),
        h('button.button', { type: 'submit', class: action === 'remove' ? 'danger' : 'primary', 'aria-disabled': !ready() }, capital(action)))),
  });
}

const actionButton = (action, node) =>
  button(capital(action), () => propose(action, node.name), { class: 'small', 'aria-label': `${capital(action)} ${node.name}` });

// ifHeard leaves a cell empty for a node that has been down since the leader started.
const ifHeard = (cell) => (n) => (n.heard ? cell(n) : '');

const columns = [
  { title: 'Node', class: 'lead', cell: (n) => [name(n.name), n.differs && [' ', badge(`Differs in ${n.differs.join(', ')}`, 'warn')]] },
  { title: 'State', class: 'tight', cell: (n) => h('span.state', { class: TONES[n.state] ?? 'warn' }, capital(n.state)) },
  { title: 'Last heard', cell: (n) => (n.heard ? moment(n.heard) : 'Not since the leader started') },
  { title: 'Version', cell: (n) => n.version },
  { title: 'Model', cell: ifHeard((n) => n.model?.split('/').at(-1) ?? 'None') },
  { title: 'Connections', class: 'number', cell: (n) => count(n.connections) },
  { title: 'Commits behind', class: 'number', cell: ifHeard((n) => count(n.behind)) },
  { title: 'Change', cell: (n) => h('div.actions', ACTIONS[n.state]?.map((action) => actionButton(action, n))) },
];

// clusterNotice is for every page. A node that is cut off has no status, and its refusal is shown as an outage.
export function clusterNotice(cluster) {
  if (!cluster || cluster.healthy) return null;
  const unwell = cluster.nodes.filter((n) => TONES[n.state] !== 'good');
  const causes = unwell.map((n) => `${n.name} is ${n.state === 'removing' ? 'being removed' : n.state}`).join(', ');
  return notice('warn', h('strong', 'The cluster is degraded.'), ' ',
    `${cluster.nodes.length - unwell.length} of its ${cluster.size} nodes serve: ${causes || 'the copies of its log are catching up'}.`);
}

function nodes(status) {
  if (!status) return loading();
  if (!status.cluster) return empty('cluster', 'A single node', 'The config of this broker has no cluster section.');
  return h('div.card', table(columns, status.cluster.nodes, (n) => n.name));
}

export const clusterPage = () => ({
  view: () => [pageHead('Cluster', 'Every node serves its own connections and keeps a copy of the store. The leader routes and commits.'), nodes(app.status)],
});
