// The topic tree, or what a search finds in it, beside the panel of one topic. Only the branches that are unfolded are asked for.
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { searchFilter } from '../lib/fields.js';
import { clip, count } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { list } from '../lib/list.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { listOf, listParam, saveParams } from '../lib/route.js';
import { badge, button, empty, loading, pageHead, problem, prose } from '../lib/widgets.js';
import { describe, TopicPanel } from './topic.js';

const BRANCH_PAGE = 100;
// A tree with no more rows than this unfolds by itself.
const UNFOLDED_ROWS = 30;

// topicRow shows an entry of the tree under a label. page has selected and select(topic).
function topicRow(entry, label, page, fold) {
  const { topic, retained } = entry;
  return h('div.tree-row', { class: topic === page.selected && 'selected' },
    fold,
    topic ? button(h('code', label), () => page.select(topic), { class: 'link', 'aria-pressed': topic === page.selected }) : h('code', label),
    entry.open && badge('open', 'good'),
    entry.former?.length > 0 && h('span.badge.kind', { 'data-kind': 'forward' }, 'renamed'),
    entry.held > 0 && badge(`${count(entry.held)} held`, 'warn'),
    retained && h('code.value', { title: 'The retained value' }, retained.cause ? '(not mapped)' : retained.payload?.slice(0, 200) ?? `${count(retained.size)} bytes`),
    h('span.about', entry.hidden ? 'You may not see this' : entry.description && prose(entry.description)));
}

// A Tree has a query for each branch that has been unfolded, by the start that the branch's topics share.
class Tree {
  queries = new Map();

  constructor(params, page) {
    Object.assign(this, { params, page });
    const above = params.topic?.split('/').slice(0, -1).map((_, i, levels) => `${levels.slice(0, i + 1).join('/')}/`) ?? [];
    this.unfolded = new Set([...listOf(params.open), ...above]);
    this.unfoldsItself = !params.open;
  }

  query(prefix) {
    if (!this.queries.has(prefix)) this.queries.set(prefix, new Query('tree', {}, () => ({ topic: prefix, limit: BRANCH_PAGE })));
    return this.queries.get(prefix);
  }

  entries(prefix) {
    return this.query(prefix).reply?.tree ?? [];
  }

  branchesOf(prefix) {
    return this.entries(prefix).filter((entry) => entry.children).map((entry) => `${entry.topic}/`);
  }

  async load(prefix = '') {
    await this.query(prefix).load();
    await Promise.all(this.branchesOf(prefix).filter((branch) => this.unfolded.has(branch)).map((branch) => this.load(branch)));
    if (prefix === '' && this.unfoldsItself && this.entries('').some((entry) => !entry.topic.startsWith('$'))) await this.unfoldSmall();
  }

  // unfoldSmall opens the tree level by level, passing over the branches that would make it long.
  async unfoldSmall() {
    this.unfoldsItself = false;
    let rows = this.entries('').length;
    for (let level = ['']; level.length > 0 && rows < UNFOLDED_ROWS;) {
      const branches = level.flatMap((prefix) => this.branchesOf(prefix)).filter((branch) => !branch.startsWith('$'));
      await Promise.all(branches.map((branch) => this.query(branch).load()));
      level = [];
      for (const branch of branches) {
        if (rows + this.entries(branch).length > UNFOLDED_ROWS) continue;
        rows += this.entries(branch).length;
        this.unfolded.add(branch);
        level.push(branch);
      }
    }
  }

  toggle(branch) {
    if (!this.unfolded.delete(branch)) this.unfolded.add(branch);
    saveParams(Object.assign(this.params, { open: listParam([...this.unfolded]) || '[]' }));
    app.redraw();
    app.refresh();
  }

  row(entry) {
    const branch = `${entry.topic}/`;
    const isOpen = entry.children && this.unfolded.has(branch);
    const level = clip(entry.topic.slice(entry.topic.lastIndexOf('/') + 1), 60) || '(empty level)';
    const fold = entry.children
      ? button(icon('chevron'), () => this.toggle(branch), { class: 'plain fold', 'aria-expanded': isOpen, 'aria-label': `Topics under ${clip(branch, 60)}` })
      : h('span.fold');
    return h('li', { key: entry.topic }, topicRow(entry, level, this.page, fold), isOpen && this.view(branch));
  }

  view(prefix = '') {
    const query = this.query(prefix);
    if (!query.reply) return problem(query.refusal) || loading();
    const first = query.cursors.length * BRANCH_PAGE;
    return h('ul.tree', this.entries(prefix).map((entry) => this.row(entry)),
      (query.reply.cursor || first > 0) && h('li.tree-row.hint', h('span.fold'),
        `${count(first + 1)}–${count(first + query.reply.tree.length)} of ${count(query.reply.total)}`,
        first > 0 && button('Previous', () => query.turnTo(query.cursors.slice(0, -1)), { class: 'small' }),
        query.reply.cursor && button('Next', () => query.turnTo([...query.cursors, query.reply.cursor]), { class: 'small' })));
  }
}

export function topicsPage(params) {
  let panel = null;
  const page = {
    get selected() {
      return params.topic;
    },
    select(topic) {
      const before = document.querySelector('.tree-row.selected .link');
      saveParams(Object.assign(params, { topic }), { step: true });
      openPanel();
      app.redraw();
      (topic ? document.querySelector('.panel') : before)?.focus();
      app.refresh();
    },
  };
  const openPanel = () => (panel = params.topic ? new TopicPanel(params.topic, () => page.select('')) : null);
  openPanel();
  const tree = new Tree(params, page);
  const found = new Query('tree', params, ({ search }) => ({ search, limit: PAGE_SIZE }));
  const searching = () => /[^\s*]/.test(params.search ?? '');

  function view() {
    const filters = searchFilter(found, 'search', 'Search the topics');
    const rows = (entries) => h('ul.forest', entries.map((entry) => h('li', { key: entry.topic }, topicRow(entry, clip(entry.topic, 120), page))));
    const none = tree.query('').reply?.total === 0 && empty('topics', 'No topics yet', 'A topic appears here once a client has published on it.');
    return [
      pageHead('Topics', 'The actual topics that were seen or described. Select one to follow its messages.',
        button([icon('plus'), 'Describe a topic'], () => describe({}, page.select))),
      h('div.beside', { class: panel && 'with-panel' },
        searching() ? list(found, { filters, rows }) : h('section.card', h('div.toolbar', { role: 'search' }, filters), none || h('div.forest', tree.view())),
        panel?.view()),
    ];
  }
  return { view, load: () => Promise.all([(searching() ? found : tree).load(), panel?.load()]) };
}
