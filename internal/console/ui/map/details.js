// The panel about the selected node or edge.
import { h } from '../lib/dom.js';
import { capital, clip, count, duration } from '../lib/format.js';
import { href, listOf, listParam } from '../lib/route.js';
import { arrow, button, facts, iconButton, kindBadge, linkButton, name, ruleLink } from '../lib/widgets.js';
import { rename } from '../rules/editor.js';
import { healthView, isStopped, statesOf } from './health.js';
import { dummyTopic, isMany, pace, whatItIs } from './words.js';

const FLOWS_SHOWN = 6;
const SMALL = { class: 'small' };

const isTopic = (node) => (node.kind === 'topic' || node.kind === 'name') && node.topic;
const exactTopic = (node) => isTopic(node) && !/[+#]/.test(node.topic) && node.topic;
const exactPublisher = (node) => node.kind === 'publisher' && !isMany(node) && node.client;

// explainLink asks about a message that takes a link. A bind hides the name that was used.
function explainLink(link, topic = link && exactTopic(link.edge.kind === 'publish' ? link.to.node : link.from.node)) {
  const client = link && exactPublisher(link.from.node);
  return (topic || client) && linkButton('Explain', href('explain', { topic, client }), SMALL);
}

function flows(title, links, end, select) {
  const busiest = links.toSorted((a, b) => b.edge.rate - a.edge.rate).slice(0, FLOWS_SHOWN);
  const flow = (link) => h('li', { key: link.id }, h('button.flow-row', { type: 'button', onclick: () => select(link) },
    kindBadge(link.edge.kind), h('code', clip(link[end].node.label, 60)), h('span.hint', isStopped(link.edge) ? statesOf(link.edge)[0] : pace(link.edge))));
  return links.length > 0 && h('section', h('h3', title),
    h('ul', links.filter((link) => busiest.includes(link)).map(flow)),
    links.length > FLOWS_SHOWN && h('p.hint', `and ${count(links.length - FLOWS_SHOWN)} more`));
}

const activity = (item) => [
  [isStopped(item) ? 'Meant for it' : 'Rate', pace(item)],
  ['Last message', item.silent_seconds >= 5 && `${duration(item.silent_seconds)} ago`],
];

// A rule takes a pattern, which can match more topics than a search has left in the box.
function renameButton(node) {
  const label = node.matching ? `Rename all ${count(node.matching)} that match` : isMany(node) ? 'Rename these topics' : 'Rename this topic';
  return button(label, () => rename(node.topic, node.topic), { class: 'small primary' });
}

const insideLink = (node, params) =>
  linkButton('Look inside', href('', { ...params, selected: '', inside: listParam([...listOf(params.inside), node.id]) }), SMALL);

function nodeDetails(vertex, { links, select, params }) {
  const { node } = vertex;
  const { client, topic } = node;
  const [into, outOf] = [links.filter((link) => link.to === vertex), links.filter((link) => link.from === vertex)];
  const published = [...into, ...outOf].find((link) => link.edge.kind === 'publish') ?? (node.kind === 'publisher' && outOf[0]);
  return [
    h('h2', name(node.label)),
    healthView(node),
    node.matching > 0 && h('p.hint', `This box holds ${count(node.count)} of the ${count(node.matching)} topics with traffic that match its name.`),
    facts(...activity(node), ['Dummy topic', client && !isMany(node) && name(dummyTopic(client))]),
    flows('From', into, 'from', select),
    flows('To', outOf, 'to', select),
    h('div.actions',
      node.kind === 'topic' && topic && renameButton(node),
      isMany(node) ? insideLink(node, params) : (client || topic) && linkButton('Show only this', href('', client ? { client } : { topic }), SMALL),
      explainLink(published, exactTopic(node) || undefined),
      client && linkButton(isMany(node) ? 'Clients' : 'Client', href('clients', { client }), SMALL),
      (client || isTopic(node)) && linkButton('Drops', href('drops', client ? { client } : { topic }), SMALL)),
  ];
}

function edgeDetails(link) {
  const { edge, from, to } = link;
  const topic = [to.node, from.node].find(isTopic)?.topic;
  return [
    h('h2', name(from.node.label), arrow(), name(to.node.label)),
    healthView(edge),
    facts(
      ...activity(edge),
      ['Rule', edge.rule ? [ruleLink(edge.rule), edge.rules > 1 && ` and ${count(edge.rules - 1)} more`] : 'None'],
      ['Path', edge.kind === 'direct' && 'Straight from one service to the other'],
      ['Received as', edge.as && name(edge.as)]),
    h('div.actions',
      edge.rule && linkButton('Open the rule', href('rules', { id: edge.rule }), { class: 'small primary' }),
      topic && linkButton('Show only this topic', href('', { topic }), SMALL),
      explainLink(link)),
  ];
}

export function detailsView(item, context) {
  return h('aside.card.details', { tabindex: -1, 'aria-label': 'Details', class: context.onLeft && 'left' },
    h('header', item.node ? h('span.hint', capital(whatItIs(item.node))) : kindBadge(item.edge.kind), iconButton('close', 'Close the details', context.close)),
    context.gone && h('p.hint', 'This is no longer on the map.'),
    item.node ? nodeDetails(item, context) : edgeDetails(item));
}
