// Helps to choose the old name: it shows the topics that a pattern matches, and else offers some patterns.
import { h } from '../lib/dom.js';
import { count, plural } from '../lib/format.js';
import { filterOf, matcherOf, patternFor } from '../lib/patterns.js';
import { Query } from '../lib/query.js';
import { button, chips, name } from '../lib/widgets.js';

const MOST_TOPICS = 1000;
const MOST_OFFERS = 5;

// offersAmong lists [filter, size], the widest first. Each filter has at most one +, and no two share a topic.
function offersAmong(topics) {
  const families = new Map();
  for (const topic of topics) {
    const levels = topic.split('/');
    for (const family of [topic, ...levels.slice(1).map((_, i) => levels.with(i + 1, '+').join('/'))]) {
      if (!families.has(family)) families.set(family, []);
      families.get(family).push(topic);
    }
  }
  const taken = new Set();
  return [...families].sort((a, b) => b[1].length - a[1].length)
    .filter(([, members]) => members.every((topic) => !taken.has(topic)) && members.every((topic) => taken.add(topic)))
    .slice(0, MOST_OFFERS).map(([filter, members]) => [filter, members.length]);
}

export class OldName {
  #answered; // the pattern that the reply is for

  // pattern gives what the field holds.
  constructor(pattern) {
    this.pattern = pattern;
    this.query = new Query('tree', {}, () => ({ search: filterOf(pattern()) || '#', limit: MOST_TOPICS }));
  }

  // A search reads the name of every retained value, so one that has found something is not repeated.
  async load() {
    const pattern = this.pattern();
    if (pattern === this.#answered && this.query.reply?.total > 0) return;
    await this.query.load();
    this.#answered = pattern;
  }

  view(choose) {
    const { reply } = this.query;
    if (!reply) return null;
    const topics = reply.tree.map((entry) => entry.topic);
    const matcher = matcherOf(this.#answered ?? '');
    const matched = topics.filter((topic) => matcher.test(topic));
    if (matched.length > 0) {
      return h('div.matches', h('span.hint', `Matches ${reply.cursor ? 'at least ' : ''}${plural(matched.length, 'topic')}`), chips(matched, name, matched.length, 4));
    }
    const offer = ([filter, size]) =>
      button([name(filter), size > 1 && !reply.cursor && h('span.hint', `${count(size)} topics`)], () => choose(patternFor(filter)), { key: filter, class: 'small offer', 'aria-label': `Choose ${filter}` });
    const offers = offersAmong(topics.filter((topic) => !/^(\$SYS|auto)\//.test(topic) && topic.length < 200));
    if (offers.length === 0) return this.#answered && h('p.hint', 'No topic that the broker knows has this name.');
    return h('div.matches', h('span.hint', 'In use now'), offers.map(offer));
  }
}
