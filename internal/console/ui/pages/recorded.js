// What the record rules have kept: the messages, newest first, and a plot of one of their numbers.
import { ask, Refusal } from '../lib/api.js';
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { choiceFilter, searchFilter, select } from '../lib/fields.js';
import { clip } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { table } from '../lib/list.js';
import { numbersIn } from '../lib/numbers.js';
import { filterOf, matcherOf, patternFor } from '../lib/patterns.js';
import { Query } from '../lib/query.js';
import { href, saveParams } from '../lib/route.js';
import { MOST_SERIES, TimePlot } from '../lib/timeplot.js';
import { button, clientLink, empty, loading, name, pageHead, problem } from '../lib/widgets.js';
import { addRule } from '../rules/editor.js';
import { rulesTable } from './rules.js';

const ROWS = 20;
const MOST_OFFERS = 6;
const POINTS = 300;
const LONGEST_PAYLOAD = 300;

// Each has its value in the address, its label and its length in minutes.
const SPANS = [['5m', 'Last 5 minutes', 5], ['', 'Last hour', 60], ['24h', 'Last day', 1440], ['7d', 'Last week', 10_080], ['all', 'All that is kept', Infinity]];

const spanOf = ({ since = '' }) => SPANS.find(([value]) => value === since) ?? SPANS[1];

const payloadCell = (m) => h('span', h('code.bytes', clip(m.payload ?? m.payload_base64, LONGEST_PAYLOAD) || ' '), m.payload_base64 && h('span.hint', ' binary, shown as Base64'));

export function recordedPage(params) {
  const rules = new Query('rules', {}, () => ({ kind: 'record', limit: 100 }));
  const recordings = () => rules.reply?.rules ?? [];
  const filter = () => params.filter?.trim() || filterOf(recordings()[0].topic);
  const query = new Query('replay', params, () => ({ filter: filter(), since: spanOf(params)[0] || '1h', pick: 'newest', limit: ROWS }));
  const plot = new TimePlot();
  let topics = []; // those of the plot, each with its messages
  let plottedFilter;

  // The points are spread over the time that is asked for, so that must not start before the recordings do.
  function plotStart() {
    const oldest = Math.min(...recordings().map((rule) => Date.parse(rule.recording?.oldest) || Date.now()));
    return new Date(Math.max(oldest, Date.now() - spanOf(params)[2] * 60_000)).toISOString();
  }

  async function loadPlot() {
    const numeric = query.refusal ? [] : (query.reply?.recorded ?? []).filter((m) => numbersIn(m.payload).size > 0);
    // A topic stays in the plot until the filter changes, though newer messages push it out of the table.
    const kept = plottedFilter === filter() && !query.refusal ? topics.map(({ topic }) => topic) : [];
    const names = [...new Set([...kept, ...numeric.map((m) => m.topic).sort()])].filter((topic) => matcherOf(patternFor(filter())).test(topic)).slice(0, MOST_SERIES);
    const asked = filter();
    const found = await Promise.all(names.map(async (topic) => {
      const { recorded } = await ask('replay', { filter: topic, since: plotStart(), pick: 'spread', limit: POINTS });
      // Those of the table are plotted too, so that the line ends on the latest value.
      const byTime = new Map([...recorded, ...numeric.filter((m) => m.topic === topic).reverse()].map((m) => [m.time, m]));
      return { topic, messages: [...byTime.values()].map((m) => ({ time: Date.parse(m.time), numbers: numbersIn(m.payload) })).sort((a, b) => a.time - b.time) };
    })).catch((error) => (error instanceof Refusal ? [] : Promise.reject(error))); // the recording has just been removed
    if (asked === filter()) [topics, plottedFilter] = [found, asked];
  }

  async function load() {
    await rules.load();
    if (recordings().length === 0) return;
    await query.load();
    await loadPlot();
  }

  function plotView() {
    const fields = [...new Set(topics.flatMap(({ messages }) => messages.flatMap((m) => [...m.numbers.keys()])))];
    const field = fields.includes(params.field) ? params.field : fields[0];
    const pointsOf = (messages) => messages.filter((m) => m.numbers.has(field)).map((m) => ({ time: m.time, value: m.numbers.get(field) }));
    const series = topics.map(({ topic, messages }) => ({ label: topic, points: pointsOf(messages) })).filter((s) => s.points.length > 0);
    const choose = ({ target }) => {
      saveParams(Object.assign(params, { field: target.value }));
      app.redraw();
    };
    return series.length > 0 && h('div.padded',
      h('div.actions.plotted', select({ name: 'field', 'aria-label': 'Field to plot', value: field, oninput: choose }, fields.map((path) => [path, clip(path, 60)])),
        h('span.hint', `The plot has up to ${MOST_SERIES} topics, and about ${POINTS} messages of each.`)),
      plot.view(field, series));
  }

  const columns = [
    { title: 'Time', class: 'tight', cell: (m) => h('time', { datetime: m.time }, new Date(m.time).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'medium' })) },
    { title: 'Topic', cell: (m) => h('a.quiet', { href: href('recorded', { filter: m.topic, since: params.since, field: params.field }) }, name(m.topic)) },
    { title: 'Client', cell: (m) => m.client && clientLink(m.client) },
    { title: 'Payload', cell: payloadCell },
  ];

  function messagesView() {
    const { reply, refusal, cursors } = query;
    if (refusal) return h('div.padded', problem(refusal));
    if (!reply) return loading();
    if (reply.recorded.length === 0 && !reply.cursor && cursors.length === 0) return empty('history', 'Nothing was recorded then', 'Try a longer time, or a wider filter.');
    const turn = (label, to) => button(label, () => to && query.turnTo(to), { 'aria-disabled': !to });
    return [
      plotView(),
      table(columns, reply.recorded, (m) => `${m.time} ${m.topic}`),
      h('nav.pager', { 'aria-label': 'Pages of the list' }, h('span', cursors.length > 0 ? `Page ${cursors.length + 1}` : 'Newest first'),
        turn('Newer', cursors.length > 0 && cursors.slice(0, -1)), turn('Older', reply.cursor && reply.cursor !== cursors.at(-1) && [...cursors, reply.cursor])),
    ];
  }

  function content() {
    if (!rules.reply) return h('section.card', problem(rules.refusal) || loading());
    if (recordings().length === 0) return h('section.card', empty('history', 'Nothing is recorded', 'Record a topic, and its past can be read here or replayed by any MQTT client.'));
    const filters = [...new Set(recordings().map((rule) => filterOf(rule.topic)))];
    return [
      h('section.card', rulesTable(recordings())),
      h('section.card',
        h('div.toolbar', { role: 'search' }, searchFilter(query, 'filter', `Topic or filter: ${clip(filters[0], 40)}`), choiceFilter(query, 'since', 'Time', SPANS),
          filters.length > 1 && filters.slice(0, MOST_OFFERS).map((text) => button(name(text), () => query.filter({ filter: text }), { key: text, class: 'small offer' }))),
        messagesView()),
    ];
  }

  return {
    load,
    view: () => [pageHead('Recorded', 'The past of the topics that are recorded.', button([icon('plus'), 'Record a topic'], () => addRule('record'), { class: 'primary' })), content()],
  };
}
