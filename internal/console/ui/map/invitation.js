// Offers a first rename, of a topic that is in use, on a broker that has no forward.
import { ask } from '../lib/api.js';
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { patternFor } from '../lib/patterns.js';
import { prefer, preference } from '../lib/preferences.js';
import { href } from '../lib/route.js';
import { arrow, iconButton, linkButton, name } from '../lib/widgets.js';

// widestFamily is the filter with one + that covers the most topics, or else the busiest topic.
function widestFamily(nodes) {
  const topics = nodes.filter((node) => node.kind === 'topic' && node.rate > 0 && /^[^$]/.test(node.topic ?? '') && node.topic.length < 200);
  const sizes = new Map();
  for (const { topic, count } of topics) {
    const levels = topic.split('/');
    const families = count > 1 ? [topic] : levels.slice(1).map((_, i) => levels.with(i + 1, '+').join('/'));
    for (const family of families) sizes.set(family, (sizes.get(family) ?? 0) + (count || 1));
  }
  const [family, size] = [...sizes].sort((a, b) => b[1] - a[1])[0] ?? [];
  return size > 1 ? family : topics.sort((a, b) => b.rate - a.rate)[0]?.topic;
}

export class Invitation {
  wanted = false;
  from; // chosen once, so that it does not change under the reader

  get dismissed() {
    return preference('invitation') === 'dismissed';
  }

  async load() {
    if (!this.dismissed) this.wanted = !(await ask('rules', { kind: 'forward', limit: 1 })).rules?.length;
  }

  dismiss() {
    prefer('invitation', 'dismissed');
    app.redraw();
  }

  view(traffic) {
    if (this.dismissed || !this.wanted) return null;
    this.from ??= widestFamily(traffic?.nodes ?? []);
    const { from } = this;
    return from && h('aside.invitation', { 'aria-label': 'A first rename' },
      h('div',
        h('strong', 'Rename a topic under running devices. '), 'Nobody reconnects, you see a preview first, and you can undo it.',
        h('div', name(from), arrow(), name(`v2/${from}`))),
      linkButton('Try this rename', href('migrate', { from: patternFor(from), to: patternFor(`v2/${from}`) }), { class: 'primary' }),
      iconButton('close', 'Do not show this again', () => this.dismiss()));
  }
}
