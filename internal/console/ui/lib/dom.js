// Describes elements, and brings the document in line with a description. An element that is
// described again is kept, so polling leaves focus, selection, scroll and typed text alone.
import { visible } from './format.js';

const SVG = 'http://www.w3.org/2000/svg';
const LIVE_PROPERTIES = new Set(['value', 'checked']);
const READ_ATTRIBUTES = new Set(['title', 'aria-label']);

const described = new WeakMap(); // element → its latest props
const keyed = new WeakMap(); // parent → Map of its children by key

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

// h('a.button', {href}, 'text') describes an element. The props can be left out. A child is a
// description, a text, a list of children, or null, undefined or false for nothing.
export function h(selector, ...children) {
  const props = children[0]?.constructor === Object ? { ...children.shift() } : {};
  const [tag, ...classes] = selector.split('.');
  props.class = [classes, props.class].flat().filter(Boolean).join(' ') || undefined;
  return new Description(tag, props, children);
}

export function render(parent, children) {
  const before = keyed.get(parent) ?? new Map();
  const after = new Map();
  for (let [key, child] of flatten([children], '')) {
    while (after.has(key)) key += '+';
    after.set(key, update(before.get(key) ?? create(parent, child), child));
  }
  for (const [key, node] of before) {
    if (!after.has(key)) node.remove();
  }
  keyed.set(parent, after);
  arrange(parent, after.values());
}

// A child with no key is known by its place, in which absent children count too.
function* flatten(children, path) {
  for (const [i, child] of children.entries()) {
    if (Array.isArray(child)) yield* flatten(child, `${path}${i}.`);
    else if (child instanceof Description) yield [`${child.tag} ${path} ${child.props.key ?? i}`, child];
    else if (child || child === 0) yield [`#text ${path}${i}`, visible(String(child))];
  }
}

function create(parent, child) {
  if (typeof child === 'string') return document.createTextNode('');
  return document.createElementNS(child.tag === 'svg' ? SVG : parent.namespaceURI, child.tag);
}

function update(node, child) {
  if (typeof child === 'string') {
    if (node.data !== child && !isSelected(node)) node.data = child;
    return node;
  }
  // A select can take its value only once it has its options.
  render(node, child.children);
  const old = described.get(node) ?? {};
  described.set(node, child.props);
  for (const name of new Set([...Object.keys(old), ...Object.keys(child.props)])) {
    if (name !== 'key' && old[name] !== child.props[name]) setProp(node, name, child.props[name]);
  }
  return node;
}

function setProp(node, name, value) {
  if (name.startsWith('on')) {
    // A handler that happened to return false would cancel the event.
    node[name] = value ? (event) => void value(event) : null;
  } else if (name === 'style') {
    // The content policy forbids the attribute, and allows this.
    for (const [property, setting] of Object.entries(value ?? {})) node.style.setProperty(property, setting);
  } else if (LIVE_PROPERTIES.has(name)) {
    if (node[name] !== value) node[name] = value ?? '';
  } else if (value === undefined || value === null || (value === false && !name.startsWith('aria-'))) {
    node.removeAttribute(name);
  } else if (READ_ATTRIBUTES.has(name)) {
    node.setAttribute(name, visible(value));
  } else {
    node.setAttribute(name, value === true && !name.startsWith('aria-') ? '' : value);
  }
}

function isSelected(node) {
  const selection = getSelection();
  return selection.type === 'Range' && node.isConnected && selection.containsNode(node, true);
}

// Moving a node takes its focus and selection, so the others move around one that has either.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node !== next && (node.contains(document.activeElement) || isSelected(node))) {
      while (next !== node) {
        const passed = next;
        next = next.nextSibling;
        parent.append(passed);
      }
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}
