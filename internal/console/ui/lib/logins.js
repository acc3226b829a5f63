// Stored users, bans and tenants exist only on a broker with logins.
import { ask } from './api.js';
import { app } from './app.js';
import { h } from './dom.js';
import { empty, pageHead } from './widgets.js';

const EXAMPLE = 'auth:\n  admin_password: choose-one';

// withLogins gives a page that says so on another broker, and asks nothing that would be refused there.
export const withLogins = (title, about, { query, action, view }) => ({
  async load() {
    if ((app.status ?? (await ask('status')).status).auth) await query.load();
  },
  view: () => (app.status?.auth === false
    ? [
      pageHead(title, about),
      h('section.card', empty('clients', 'This broker has no logins',
        ['Anyone may connect. Add an auth section to the config file, or look around with ', h('code', 'vtmq demo --logins'), '.'], h('pre.payload', EXAMPLE))),
    ]
    : [pageHead(title, about, action), view()]),
});
