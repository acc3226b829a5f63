// Starts the console: it follows the address, polls the broker and draws.
import { isSignedOut, signedOutView } from './account.js';
import { frame } from './frame.js';
import { ask } from './lib/api.js';
import { app } from './lib/app.js';
import { askToLeave, closeDialog, drawDialog, holdsTyping, loadDialog } from './lib/dialog.js';
import { render } from './lib/dom.js';
import { currentRoute } from './lib/route.js';
import { bansPage } from './pages/bans.js';
import { bridgesPage } from './pages/bridges.js';
import { chartsPage } from './pages/charts.js';
import { clientsPage } from './pages/clients.js';
import { clusterPage } from './pages/cluster.js';
import { dropsPage } from './pages/drops.js';
import { explainPage } from './pages/explain.js';
import { historyPage } from './pages/history.js';
import { mapPage } from './pages/map.js';
import { migratePage } from './pages/migrate.js';
import { quotasPage } from './pages/quotas.js';
import { recordedPage } from './pages/recorded.js';
import { rulesPage } from './pages/rules.js';
import { tenantsPage } from './pages/tenants.js';
import { topicsPage } from './pages/topics.js';
import { unroutedPage } from './pages/unrouted.js';
import { usersPage } from './pages/users.js';

const POLL_INTERVAL = 2000;
// A broker that has left a request for its status unanswered for this long is not shown as live.
const PATIENCE = 3000;

// open takes the address's parameters and returns {view(), load()}. shown, if there is one, says when it has a tab.
// A section that is under another has its tab in a second row.
const sections = [
  { path: '', title: 'Map', icon: 'map', open: mapPage },
  { path: 'migrate', title: 'Migrate', icon: 'migrate', open: migratePage },
  { path: 'rules', title: 'Rules', icon: 'rules', open: rulesPage },
  { path: 'bridges', title: 'Bridges', under: 'rules', open: bridgesPage },
  { path: 'history', title: 'History', under: 'rules', open: historyPage },
  { path: 'topics', title: 'Topics', icon: 'topics', open: topicsPage },
  { path: 'unrouted', title: 'Unrouted', under: 'topics', open: unroutedPage },
  { path: 'recorded', title: 'Recorded', under: 'topics', open: recordedPage },
  { path: 'clients', title: 'Clients', icon: 'clients', open: clientsPage },
  { path: 'users', title: 'Users', under: 'clients', open: usersPage },
  { path: 'bans', title: 'Bans', under: 'clients', open: bansPage },
  { path: 'tenants', title: 'Tenants', under: 'clients', open: tenantsPage },
  { path: 'quotas', title: 'Quotas', under: 'clients', open: quotasPage },
  { path: 'drops', title: 'Drops', icon: 'drops', open: dropsPage },
  { path: 'explain', title: 'Explain', icon: 'explain', open: explainPage },
  { path: 'charts', title: 'Charts', icon: 'charts', open: chartsPage },
  { path: 'cluster', title: 'Cluster', icon: 'cluster', open: clusterPage, shown: (status) => status?.cluster },
];

let section, page, timer;
let outage = null; // {since, cause} while the broker cannot be asked
let polls = 0;
let answered = Date.now(); // when the broker last gave its status

app.redraw = () => {
  render(document.getElementById('app'), isSignedOut() ? signedOutView() : frame({ sections, section, outage, content: page.view() }));
  drawDialog();
};

async function askStatus() {
  const asked = Date.now();
  const waiting = setTimeout(() => {
    if (answered > asked) return;
    outage ??= { since: answered, cause: 'the broker does not answer' };
    app.redraw();
  }, PATIENCE);
  const reply = await ask('status').finally(() => clearTimeout(waiting));
  answered = Date.now();
  return reply;
}

app.refresh = async () => {
  clearTimeout(timer);
  if (isSignedOut()) return; // a request would have the browser ask for a login
  const turn = ++polls;
  const [status, ...others] = await Promise.allSettled([askStatus(), page.load?.(), loadDialog()]);
  if (turn !== polls) return;
  const failed = [status, ...others].find((result) => result.status === 'rejected');
  outage = failed ? { since: outage?.since ?? answered, cause: failed.reason.message } : null;
  if (status.value) Object.assign(app, { status: status.value.status, revision: status.value.revision });
  // The broker measures traffic only while somebody asks, so a hidden tab does not.
  if (!document.hidden) timer = setTimeout(app.refresh, POLL_INTERVAL);
  app.redraw();
};

function followAddress() {
  const route = currentRoute();
  section = sections.find(({ path }) => path === route.page) ?? sections[0];
  page = section.open(route.params);
  document.title = `${section.title} · vtmq`;
  closeDialog();
  app.redraw();
  app.refresh();
}

addEventListener('hashchange', ({ oldURL }) => {
  if (holdsTyping()) {
    // Going back cannot be refused, so the address that was left is put on top again.
    history.pushState(null, '', new URL(oldURL).hash || '#');
    askToLeave(() => history.back());
    return;
  }
  followAddress();
  document.querySelector('main').focus({ preventScroll: true });
  scrollTo(0, 0);
});
// A slash goes to the page's search.
addEventListener('keydown', (event) => {
  const search = document.querySelector('main [type=search]');
  if (event.key !== '/' || !search || event.ctrlKey || event.metaKey || event.target.closest('input, textarea, select, dialog')) return;
  event.preventDefault();
  search.focus();
});
addEventListener('resize', () => app.redraw());
document.addEventListener('visibilitychange', () => document.hidden || app.refresh());
followAddress();
