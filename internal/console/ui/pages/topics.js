// The topic tree. Only the branches that are unfolded are asked for.
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { clip, count } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { Query } from '../lib/query.js';
import { badge, button, empty, loading, pageHead, problem, prose } from '../lib/widgets.js';
import { showTopic } from './topic.js';

const BRANCH_PAGE = 100;
// A tree with no more rows than this unfolds by itself.
const UNFOLDED_ROWS = 30;

class Branch {
  children = new Map(); // the unfolded branches, by topic

  constructor(topic) {
    this.topic = topic;
    this.query = new Query('tree', {}, () => ({ topic, limit: BRANCH_PAGE }));
  }

  get entries() {
    return this.query.reply?.tree ?? [];
  }

  get unfolded() {
    return this.entries.filter((entry) => entry.children).flatMap(({ topic }) => this.children.get(topic) ?? []);
  }

  load() {
    return Promise.all([this.query.load(), ...this.unfolded.map((branch) => branch.load())]);
  }

  toggle(topic) {
    if (!this.children.delete(topic)) this.children.set(topic, new Branch(topic));
    app.redraw();
    app.refresh();
  }

  row(entry) {
    const branch = entry.children && this.children.get(entry.topic);
    const level = clip(entry.topic.slice(entry.topic.lastIndexOf('/') + 1), 60) || '(empty level)';
    const { retained } = entry;
    return h('li', { key: entry.topic },
      h('div.tree-row',
        entry.children
          ? button(icon('chevron'), () => this.toggle(entry.topic), { class: 'plain fold', 'aria-expanded': Boolean(branch), 'aria-label': `Topics under ${level}` })
          : h('span.fold'),
        button(h('code', level), () => showTopic(entry, () => this.entries.find(({ topic }) => topic === entry.topic)), { class: 'link' }),
        entry.open && badge('open', 'good'),
        entry.former?.length > 0 && h('span.badge.kind', { 'data-kind': 'forward' }, 'renamed'),
        entry.held > 0 && badge(`${count(entry.held)} held`, 'warn'),
        retained && h('code.value', { title: 'The retained value' }, retained.payload_base64 ? `${count(retained.size)} bytes` : retained.payload?.slice(0, 200) ?? '(not mapped)'),
        h('span.about', entry.description && prose(entry.description))),
      branch && branch.view());
  }

  view() {
    const { query } = this;
    if (!query.reply) return problem(query.refusal) || loading();
    const first = query.cursors.length * BRANCH_PAGE;
    return h('ul.tree', this.entries.map((entry) => this.row(entry)),
      (query.reply.cursor || first > 0) && h('li.tree-row.hint', h('span.fold'),
        `${count(first + 1)}–${count(first + this.entries.length)} of ${count(query.reply.total)}`,
        first > 0 && button('Previous', () => query.turnTo(query.cursors.slice(0, -1)), { class: 'small' }),
        query.reply.cursor && button('Next', () => query.turnTo([...query.cursors, query.reply.cursor]), { class: 'small' })));
  }
}

// unfoldSmall opens the tree level by level, passing over the branches that would make it long.
async function unfoldSmall(root) {
  let rows = root.entries.length;
  for (let level = [root]; level.length > 0 && rows < UNFOLDED_ROWS;) {
    const trials = level.flatMap((parent) => parent.entries
      .filter((entry) => entry.children && !entry.topic.startsWith('$')).map((entry) => [parent, new Branch(entry.topic)]));
    await Promise.all(trials.map(([, branch]) => branch.load()));
    level = [];
    for (const [parent, branch] of trials) {
      if (rows + branch.entries.length > UNFOLDED_ROWS) continue;
      rows += branch.entries.length;
      parent.children.set(branch.topic, branch);
      level.push(branch);
    }
  }
}

export function topicsPage() {
  const root = new Branch(undefined);
  let unfolding;
  return {
    async load() {
      await root.load();
      if (root.entries.length > 0) await (unfolding ??= unfoldSmall(root).catch(() => {})); // folded is good enough
    },
    view: () => [
      pageHead('Topics', 'The actual topics that were seen or described, with their retained values.'),
      h('section.card', root.query.reply && !root.entries.length
        ? empty('topics', 'No topics yet', 'A topic appears here once a client has published on it.')
        : h('div.forest', root.view())),
    ],
  };
}
