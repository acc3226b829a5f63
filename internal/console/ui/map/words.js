// What the map calls its nodes.
import { plural } from '../lib/format.js';

const NOUNS = new Map([['name', 'old name'], ['group', 'shared group'], ['remote', 'remote broker']]);

export const nounOf = (node) => NOUNS.get(node.kind) ?? node.kind;

export const isMany = (node) => node.count > 1;

export const whatItIs = (node) => (isMany(node) ? plural(node.count, nounOf(node)) : nounOf(node));

// dummyTopic escapes as the broker does.
export const dummyTopic = (id) => `$vt/${id.replace(/[/+#%]/g, (c) => `%${c.charCodeAt(0).toString(16).toUpperCase()}`)}`;

// captionOf is the text in a node's box: a quiet prefix, and the rest. A client is shown as its dummy topic.
export function captionOf(node) {
  if (node.client) return ['$vt/', dummyTopic(node.client).slice('$vt/'.length)];
  return ['', node.kind === 'webhook' ? node.label.replace(/^https?:\/\//, '') : node.label];
}
