// Draws the map: buttons for the nodes, over SVG for the edges.
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { clip, count } from '../lib/format.js';
import { saveParams } from '../lib/route.js';
import { arrow } from '../lib/widgets.js';
import { detailsView } from './details.js';
import { fitsIn, isSpecial, labelPlacer, placeColumns, trace } from './geometry.js';
import { isStopped, statesOf, toneOf } from './health.js';
import { layOut, NODE_HEIGHT } from './layout.js';
import { clippedCaptionOf, isMany, pace, whatItIs } from './words.js';

// Moving dots on more edges than this cost too much, and say too little.
const MOST_ANIMATED = 60;
// The card's border and the map's padding, as in map.css.
const MARGINS = 42;
// With less room than this, a map that does not fit is listed from top to bottom.
const NARROW = 900;
const TARGETS_SHOWN = 3;

const px = (n) => `${Math.round(n)}px`;

// pathsThrough is every node and link upstream or downstream of the selection.
function pathsThrough(selected, links) {
  const lit = new Set([selected]);
  for (const [start, near, far] of [[selected.from ?? selected, 'to', 'from'], [selected.to ?? selected, 'from', 'to']]) {
    const reached = new Set([start]);
    for (const vertex of reached) {
      lit.add(vertex);
      for (const link of links.filter((l) => l[near] === vertex)) {
        lit.add(link);
        reached.add(link[far]);
      }
    }
  }
  return lit;
}

const boxesOf = (columns) => columns.flatMap((column) => column.vertices.filter((vertex) => vertex.node));

const nodeButton = (id) => [...document.querySelectorAll('.node')].find((button) => button.dataset.id === id);

function moveFocus(event, vertex, columns) {
  const nodesOf = (column) => columns[column]?.vertices.filter((s) => s.node) ?? [];
  const beside = (step) => nodesOf(vertex.column + step).sort((a, b) => Math.abs(a.y - vertex.y) - Math.abs(b.y - vertex.y))[0];
  const own = nodesOf(vertex.column);
  const moves = { ArrowUp: own[own.indexOf(vertex) - 1], ArrowDown: own[own.indexOf(vertex) + 1], ArrowLeft: beside(-1), ArrowRight: beside(1) };
  if (!Object.hasOwn(moves, event.key)) return;
  event.preventDefault();
  nodeButton(moves[event.key]?.id)?.focus();
}

const forwardsOf = (links) => links.filter((link) => link.edge.kind === 'forward');

// renamedTo finds the topic that has one of some names now, as its actual name or as an old one.
function renamedTo(names, vertices, links) {
  return forwardsOf(links).find((link) => names.includes(link.from.node.label))?.to
    ?? vertices.find(({ node }) => node.kind === 'topic' && names.includes(node.label));
}

// statusLine is the second line of a box. What is amiss takes the place of the rate.
function statusLine(node) {
  const states = statesOf(node);
  if (!states.length) return h('span', h('span', whatItIs(node)), h('b', pace(node)));
  return h('span', h('span', isMany(node) || states.length === 1 ? whatItIs(node) : h('b', states[0])), h('b', states[isMany(node) ? 0 : 1] ?? states[0]));
}

function targetsView(links) {
  const target = ({ edge, to }) => h('span', { 'data-kind': edge.kind }, arrow(), isSpecial(edge) && to.node.kind !== 'group' && h('b', `${edge.kind} `), h('code', clip(to.node.label, 40)));
  return links.length > 0 && h('div.targets',
    links.slice(0, TARGETS_SHOWN).map(target), links.length > TARGETS_SHOWN && h('span', `and ${count(links.length - TARGETS_SHOWN)} more`));
}

export class Graph {
  selected = null; // the latest vertex or link with the selected ID, kept if its traffic stops
  names = []; // those of the selected topic, by which it is found again after a rename or its undo

  // params.selected has the ID of the selection.
  constructor(params) {
    this.params = params;
  }

  select(item) {
    Object.assign(this, { selected: item, names: [] });
    saveParams(Object.assign(this.params, { selected: item?.id }));
    app.redraw();
    document.querySelector('.details')?.focus({ preventScroll: true });
  }

  deselect() {
    const { selected } = this;
    this.select(null);
    if (selected) nodeButton((selected.from ?? selected).id)?.focus({ preventScroll: true });
  }

  // findSelected returns the selection if it is on the map.
  findSelected(vertices, links) {
    const id = this.selected?.id ?? this.params.selected;
    const present = [...vertices, ...links].find((item) => item.id === id) ?? renamedTo(this.names, vertices, links);
    if (present?.node?.kind === 'topic') {
      this.names = [present, ...forwardsOf(links).filter((link) => link.to === present).map((link) => link.from)].map(({ node }) => node.label);
    }
    this.selected = present ?? this.selected;
    return present;
  }

  // nodeView places a box in its column, unless it is given a width.
  nodeView(vertex, columns, lit, listWidth) {
    const { node } = vertex;
    const { x, width } = columns[vertex.column];
    const [prefix, caption] = clippedCaptionOf(node, fitsIn(listWidth ?? width));
    return h('button.node', {
      key: node.id, type: 'button', 'data-id': node.id, 'data-node': node.kind, title: clip(node.label, 300),
      class: [isMany(node) && 'many', !node.rate && 'idle', toneOf(node), lit && !lit.has(vertex) && 'faded'],
      'aria-pressed': vertex === this.selected,
      style: listWidth ? null : { left: px(x), top: px(vertex.y - NODE_HEIGHT / 2), width: px(width), height: px(NODE_HEIGHT) },
      onclick: () => this.select(vertex),
      onkeydown: (event) => moveFocus(event, vertex, columns),
    },
    h('code', h('i', prefix), caption),
    statusLine(node));
  }

  edgeView(link, lit, animated) {
    const { edge, path } = link;
    return h('g.edge', {
      key: link.id, 'data-kind': edge.kind, class: [!edge.rate && 'idle', isStopped(edge) && ['stopped', toneOf(edge)].join(' '), lit && (lit.has(link) ? 'lit' : 'faded')],
      style: { '--weight': Math.min(1.25 + Math.log10(1 + (edge.rate ?? 0)) * 1.25, 6).toFixed(1) },
      onclick: () => this.select(link),
    },
    h('title', `${edge.kind} ${edge.rule ?? ''} · ${[pace(edge), ...statesOf(edge)].join(', ')}`),
    h('path.reach', { d: path }), h('path.line', { d: path }), animated && edge.rate > 0 && !isStopped(edge) && h('path.flow', { d: path }));
  }

  // The keyboard reaches an edge through the details of either end.
  labelView(link) {
    const { edge, place } = link;
    return h('button.edge-label', {
      key: link.id, type: 'button', tabindex: -1, 'data-kind': edge.kind, class: isStopped(edge) && ['stopped', toneOf(edge)],
      style: { left: px(place.x), top: px(place.y) }, onclick: () => this.select(link),
    }, isSpecial(edge) && h('b', `${edge.kind} `), isStopped(edge) ? statesOf(edge)[0] : pace(edge));
  }

  drawing({ columns, links, height }, width, lit) {
    for (const link of links) Object.assign(link, trace(link, columns));
    const claim = labelPlacer();
    const labelled = [...links.filter((link) => isSpecial(link.edge)), ...links.filter((link) => lit && !isSpecial(link.edge))]
      .filter((link) => (!lit || lit.has(link)) && claim(link.place));
    return [
      h('div.column-titles', { style: { width: px(width) } }, columns.map(({ title, x }) => h('h2', { style: { left: px(x) } }, title))),
      h('div.canvas', { style: { width: px(width), height: px(height) } },
        h('svg', { width, height, 'aria-hidden': true }, links.map((link) => this.edgeView(link, lit, links.length <= MOST_ANIMATED))),
        boxesOf(columns).map((vertex) => this.nodeView(vertex, columns, lit)),
        labelled.map((link) => this.labelView(link))),
    ];
  }

  // listing has the columns one below another, and under each box where it leads.
  listing({ columns, links }, width, lit) {
    const row = (vertex) => h('li', { key: vertex.id }, this.nodeView(vertex, columns, lit, width), targetsView(links.filter((link) => link.from === vertex)));
    return columns.map((column) => h('section.listed', h('h2', column.title), h('ul', boxesOf([column]).map(row))));
  }

  view(traffic) {
    const layout = layOut(traffic.nodes, traffic.edges ?? []);
    const { columns, links } = layout;
    const room = (document.querySelector('.page')?.clientWidth ?? innerWidth) - MARGINS;
    const width = placeColumns(layout, room);
    const present = this.findSelected(boxesOf(columns), links);
    const lit = present && pathsThrough(present, links);
    const onLeft = this.selected && (this.selected.to ?? this.selected).column >= columns.length / 2;

    return h('div', { onkeydown: ({ key }) => key === 'Escape' && this.deselect() },
      h('div.map', { onclick: ({ target }) => target.closest('button, .edge') || this.select(null) },
        width > room && room < NARROW ? this.listing(layout, room, lit) : this.drawing(layout, width, lit)),
      this.selected && detailsView(this.selected, {
        links, gone: !present, onLeft, params: this.params, select: (item) => this.select(item), close: () => this.deselect(),
      }));
  }
}
