// The messages for which no open topic fitted, and the topics that they can be taught to.
import { ask, change } from '../lib/api.js';
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { choiceField, searchFilter } from '../lib/fields.js';
import { plural } from '../lib/format.js';
import { linkedFilter, list, table } from '../lib/list.js';
import { PAGE_SIZE, Query } from '../lib/query.js';
import { href } from '../lib/route.js';
import { toast } from '../lib/toast.js';
import { button, empty, linkButton, moment, name, pageHead, prose } from '../lib/widgets.js';
import { proposeChange, proposeUndo } from '../rules/change.js';
import { describe } from './topic.js';

const MOST_CHOICES = 3;

const teaching = (from, to) => ({
  title: () => 'Teach a topic', verb: () => 'Teach', done: 'Such messages go to that topic from now on.', undoable: true,
  request: () => ['teach', { from, to: to() }],
});

// teach needs no confirming unless its dry run warns or fails. The dialog then shows why.
async function teach({ topic: from }, to) {
  const plan = teaching(from, () => to);
  try {
    const { preview, revision } = await change('teach', { from, to, dry_run: true });
    if (preview.warnings.length > 0) return proposeChange(plan);
    const reply = await change('teach', { from, to, revision });
    toast(['Such messages go to ', name(to), ' from now on.'], button('Undo', () => proposeUndo(reply.change), { class: 'small' }));
    document.querySelector('main').focus({ preventScroll: true }); // the button is about to go
    return app.refresh();
  } catch {
    return proposeChange(plan);
  }
}

function chooseTopic({ topic: from }, open) {
  const values = {};
  proposeChange({
    ...teaching(from, () => values.to),
    form: () => [
      h('p', 'Say where the messages of ', name(from), ' belong. Only an open topic can be taught.'),
      choiceField(values, 'to', { label: 'Topic', required: true, autofocus: true, options: [['', 'Choose an open topic'], ...open.map((topic) => [topic, topic])] }),
      h('p', button('Open another topic', () => describe({}), { class: 'link' })),
    ],
  });
}

const samples = (group) => h('div.sample',
  group.samples?.length > 0 ? group.samples.map((sample) => h('span', h('code.bytes', prose(sample)))) : h('span.hint', 'It has no samples.'),
  h('a.hint', { href: href('topics', { topic: group.topic }) }, name(group.topic)));

const waiting = (group) => h('div', plural(group.held, 'message'), h('div.hint', moment(group.last)));

// choices offers the nearest topics. If there are only a few open ones, it offers them all.
function choices(group, open) {
  const nearest = group.nearest.map(({ topic }) => topic);
  const offered = new Set([...nearest, ...(open.length <= MOST_CHOICES ? open : [])]);
  const offer = (topic) => button(name(topic), () => teach(group, topic),
    { key: topic, class: `small offer ${topic === nearest[0] ? 'likely' : ''}`, 'aria-label': `Teach ${group.topic} to ${topic}` });
  return h('div.actions', [...offered].map(offer),
    button(offered.size > 0 ? 'Another…' : 'Choose a topic…', () => chooseTopic(group, open), { class: 'small plain', 'aria-label': `Choose a topic for ${group.topic}` }));
}

const partial = () => app.status?.reads_all === false;

const isTeachable = ({ topic, open }) => open && !/^(\$tenant\/[^/]+\/)?auto\//.test(topic);

export function unroutedPage(params) {
  const query = new Query('unrouted', params, ({ search, tenant }) => ({ search, tenant, limit: PAGE_SIZE }));
  // The catalogue can be long, so it is read again only after a change.
  let open = { topics: [] };
  async function loadOpen() {
    const { tenant } = params;
    const key = `${(await ask('history', { limit: 1 })).revision} ${tenant}`;
    if (key !== open.key) open = { key, topics: (await ask('topics', { tenant })).topics.filter(isTeachable).map(({ topic }) => topic) };
  }
  const columns = [
    { title: 'Messages like', class: 'lead', cell: samples },
    { title: 'Held', class: 'tight', cell: waiting },
    { title: 'Teach to', cell: (group) => choices(group, open.topics) },
  ];
  return {
    load: () => Promise.all([query.load(), loadOpen()]),
    view: () => [
      pageHead('Unrouted', 'Messages that were routed by meaning and fitted no open topic. Select the topic that they belong to.'),
      list(query, {
        filters: [searchFilter(query, 'search', 'Search the messages'), linkedFilter(query, 'tenant', 'Tenant'), partial() && h('span.hint', 'The ACL may hide some of these from you.')],
        rows: (groups) => table(columns, groups, (group) => group.topic),
        whenEmpty: empty('check', partial() ? 'Nothing that you may read is unrouted' : 'Nothing is unrouted', 'What is published to $auto or $me and fits no open topic appears here.', linkButton('See the topics', href('topics'))),
      }),
    ],
  };
}
