// What the map calls its nodes.
import { clip, duration, plural, rate, short } from '../lib/format.js';

const NOUNS = new Map([['name', 'old name'], ['group', 'shared group'], ['remote', 'remote broker']]);

// Every destination of a push has the kind webhook, and the scheme of its URL tells what it is.
const DESTINATIONS = [[/^https?:/, 'webhook'], [/^postgres/, 'database'], [/^kafka/, 'Kafka cluster'], [/^/, 'destination']];

export const nounOf = (node) =>
  (node.kind === 'webhook' ? DESTINATIONS.find(([scheme]) => scheme.test(node.label))[1] : NOUNS.get(node.kind) ?? node.kind);

export const isMany = (node) => node.count > 1;

export const whatItIs = (node) => (isMany(node) ? plural(node.count, nounOf(node)) : nounOf(node));

// pace is how much passes a node or an edge.
export function pace(item) {
  if (item.once) return 'seen once';
  if (!item.rate) return item.silent_seconds ? `silent ${duration(item.silent_seconds)}` : 'idle';
  if (item.rate >= 0.25) return rate(item.rate);
  return item.rate * 60 >= 0.95 ? `${short(item.rate * 60)}/min` : `${short(item.rate * 3600)}/h`;
}

// dummyTopic escapes as the broker does.
export const dummyTopic = (id) => `$vt/${id.replace(/[/+#%]/g, (c) => `%${c.charCodeAt(0).toString(16).toUpperCase()}`)}`;

// captionOf is the text in a node's box: a quiet prefix, and the rest. A client is shown as its dummy topic.
export function captionOf(node) {
  if (node.client) return ['$vt/', dummyTopic(node.client).slice('$vt/'.length)];
  return ['', node.kind === 'webhook' ? node.label.replace(/^https?:\/\//, '') : node.label];
}

// clippedCaptionOf fits a caption into so many characters. It keeps a tenant's name, which may be all that tells two boxes apart.
export function clippedCaptionOf(node, most) {
  const [prefix, caption] = captionOf(node);
  const room = most - prefix.length;
  const [, inTenant] = (node.client || node.label).match(/^\$tenant(\/.*)/s) ?? [];
  return inTenant && caption.length > room ? ['…', clip(inTenant, most - 1)] : [prefix, clip(caption, room)];
}
