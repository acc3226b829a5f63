// Draws the reply to explain as a tree of the paths that a message takes.
import { h } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { badge, kindBadge, name, notice, prose, ruleLink, shortPayload } from '../lib/widgets.js';
import { kinds } from '../rules/kinds.js';

const TONES = new Map([
  ['delivery', 'good'], ['direct', 'good'], ['passed_over', 'warn'], ['refused', 'bad'], ['dropped', 'bad'],
  ['filtered', 'warn'], ['no_unmap', 'warn'], ['map_failed', 'bad'], ['set_aside', 'bad'],
]);

const stepBadge = (kind) => (kinds.has(kind) ? kindBadge(kind) : badge(kind.replaceAll('_', ' '), TONES.get(kind)));

// sentence turns the rule that begins a step's text, as in "r5 (forward a to b) takes", into a link.
function sentence({ rule, text }) {
  if (!rule) return prose(text);
  if (!text.startsWith(`${rule} `)) return [prose(text), ' (', ruleLink(rule), ')'];
  const rest = text.slice(rule.length + 1);
  let end = 0;
  for (let i = 0, depth = 0; rest.startsWith('(') && !end && i < rest.length; i++) {
    depth += (rest[i] === '(') - (rest[i] === ')');
    if (depth === 0) end = i + 1;
  }
  return [h('span', { title: end ? prose(rest.slice(1, end - 1)) : null }, ruleLink(rule)), ' ', prose(rest.slice(end).trimStart())];
}

function verdict(topics, deliveries, steps) {
  const refusal = steps.find((step) => step.kind === 'refused');
  const clients = new Set(deliveries.map((delivery) => delivery.client)).size;
  if (clients > 0) return notice('good', `${plural(clients, 'client')} would receive it, by way of ${plural(topics.length, 'actual topic')}.`);
  if (steps.some((step) => ['push', 'proxy', 'bridge'].includes(step.kind))) return notice('good', 'It would leave the broker, and reach none of its clients.');
  if (steps.some((step) => step.kind === 'record')) return notice('good', 'It would be recorded, and reach no client now.');
  return refusal ? notice('bad', `It would be ${prose(refusal.text)}.`) : notice('warn', 'No client would receive it.');
}

export function explanationView(reply, request) {
  const [topics, deliveries, steps] = [reply.topics ?? [], reply.deliveries ?? [], reply.steps ?? []];
  const stepsAt = Map.groupBy(steps, (step) => step.topic ?? '');
  const copied = new Set(steps.filter((step) => step.kind === 'copy').map((step) => step.to));
  const drawn = new Set(); // copies can lead back to a topic

  const stepItem = (step) => h('li',
    h('div.step', stepBadge(step.kind), h('span', sentence(step), step.size !== undefined && [': ', shortPayload(step)])),
    step.kind === 'copy' && step.to && !drawn.has(step.to) && h('ul', topicItem(step.to)));

  const stepItems = (topic) => (stepsAt.get(topic) ?? []).map(stepItem);

  function topicItem(topic) {
    if (drawn.has(topic)) return null;
    drawn.add(topic);
    return h('li', h('div.step', h('span.place', name(topic))), h('ul', stepItems(topic)));
  }

  const everyTopic = [...topics, ...stepsAt.keys()].filter(Boolean);
  return [
    verdict(topics, deliveries, steps),
    reply.note && notice('warn', `This is not all: ${reply.note}.`),
    h('div.paths',
      h('div.step', h('span', request.client ? name(request.client) : 'A client', ' publishes on ', name(request.topic))),
      h('ul', stepItems(''), everyTopic.filter((topic) => !copied.has(topic)).map(topicItem), everyTopic.map(topicItem))),
  ];
}
