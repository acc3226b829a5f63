// The remote brokers, each with the state of its link and its bridges and proxies.
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { searchFilter } from '../lib/fields.js';
import { count, duration } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { list } from '../lib/list.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { href } from '../lib/route.js';
import { button, empty, name, pageHead } from '../lib/widgets.js';
import { addRule } from '../rules/editor.js';
import { rulesTable } from './rules.js';

const STATES = new Map([['connected', ['Connected', 'good']], ['disconnected', ['Not connected', 'bad']], ['unused', ['No rule uses it']]]);

const EXAMPLE = 'remotes:\n  cloud:\n    url: mqtts://broker.example';

function remoteView({ remote, state, since, rules, rule_count: all }) {
  const [label, tone] = STATES.get(state);
  return h('section.remote', { key: remote, 'aria-label': remote },
    h('header', h('h2', name(remote)), h('span.state', { class: tone }, label), since && h('span.hint', `for ${duration(Math.max(0, Date.now() - new Date(since)) / 1000)}`),
      state === 'disconnected' && h('span.hint', 'Its messages wait on disk, and the broker keeps trying.')),
    rules.length > 0 && rulesTable(rules),
    all > rules.length && h('p.padded', h('a', { href: href('rules', { search: remote }) }, `All ${count(all)} rules`)));
}

export function bridgesPage(params) {
  const query = new Query('remotes', params, ({ search }) => ({ search, limit: PAGE_SIZE }));
  return {
    load: () => query.load(),
    view: () => [
      pageHead('Bridges', 'The other brokers that this one shares topics with, or has moved topics to.',
        app.status?.remotes.length > 0 && button([icon('plus'), 'Add a bridge'], () => addRule('bridge'), { class: 'primary' })),
      list(query, {
        filters: searchFilter(query, 'search', 'Search the bridges'),
        rows: (remotes) => remotes.map(remoteView),
        whenEmpty: empty('cluster', 'No remote brokers', 'Name one in the config file, and run vtmq reload. You can then add a bridge to it here.', h('pre.payload', EXAMPLE)),
      }),
    ],
  };
}
