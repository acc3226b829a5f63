// Draws the map: buttons for the nodes, over SVG for the edges.
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { clip, rate } from '../lib/format.js';
import { detailsView } from './details.js';
import { fitsIn, isSpecial, labelPlacer, placeColumns, trace } from './geometry.js';
import { layOut, NODE_HEIGHT } from './layout.js';
import { captionOf, isMany, whatItIs } from './words.js';

// Moving dots on more edges than this cost too much, and say too little.
const MOST_ANIMATED = 60;
// The card's border and the map's padding, as in map.css.
const MARGINS = 42;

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

export class Graph {
  selected = null; // the latest vertex or link with the selected ID, kept if its traffic stops

  select(item) {
    this.selected = item;
    app.redraw();
    document.querySelector('.details')?.focus({ preventScroll: true });
  }

  deselect() {
    const { selected } = this;
    this.select(null);
    if (selected) nodeButton((selected.from ?? selected).id)?.focus({ preventScroll: true });
  }

  nodeView(vertex, columns, lit) {
    const { node } = vertex;
    const { x, width } = columns[vertex.column];
    const [prefix, caption] = captionOf(node);
    return h('button.node', {
      key: node.id, type: 'button', 'data-id': node.id, 'data-node': node.kind, title: clip(node.label, 300),
      class: [isMany(node) && 'many', !node.rate && 'idle', lit && !lit.has(vertex) && 'faded'],
      'aria-pressed': vertex === this.selected,
      style: { left: px(x), top: px(vertex.y - NODE_HEIGHT / 2), width: px(width), height: px(NODE_HEIGHT) },
      onclick: () => this.select(vertex),
      onkeydown: (event) => moveFocus(event, vertex, columns),
    },
    h('code', h('i', prefix), clip(caption, fitsIn(width) - prefix.length)),
    h('span', h('span', whatItIs(node)), h('b', node.rate ? rate(node.rate) : 'idle')));
  }

  edgeView(link, lit, animated) {
    const { edge, path } = link;
    return h('g.edge', {
      key: link.id, 'data-kind': edge.kind, class: [!edge.rate && 'idle', lit && (lit.has(link) ? 'lit' : 'faded')],
      style: { '--weight': Math.min(1.25 + Math.log10(1 + (edge.rate ?? 0)) * 1.25, 6).toFixed(1) },
      onclick: () => this.select(link),
    },
    h('title', `${edge.kind} ${edge.rule ?? ''} · ${rate(edge.rate)}`),
    h('path.reach', { d: path }), h('path.line', { d: path }), animated && edge.rate > 0 && h('path.flow', { d: path }));
  }

  // The keyboard reaches an edge through the details of either end.
  labelView(link) {
    const { edge, place } = link;
    return h('button.edge-label', {
      key: link.id, type: 'button', tabindex: -1, 'data-kind': edge.kind, style: { left: px(place.x), top: px(place.y) }, onclick: () => this.select(link),
    }, isSpecial(edge) && h('b', `${edge.kind} `), rate(edge.rate));
  }

  view(traffic) {
    const layout = layOut(traffic.nodes, traffic.edges ?? []);
    const { columns, links, height } = layout;
    const width = placeColumns(layout, (document.querySelector('.page')?.clientWidth ?? innerWidth) - MARGINS);
    for (const link of links) Object.assign(link, trace(link, columns));

    const vertices = columns.flatMap((column) => column.vertices.filter((vertex) => vertex.node));
    const present = this.selected && [...vertices, ...links].find(({ id }) => id === this.selected.id);
    this.selected = present ?? this.selected;
    const lit = present && pathsThrough(present, links);
    const claim = labelPlacer();
    const labelled = [...links.filter((link) => isSpecial(link.edge)), ...links.filter((link) => lit && !isSpecial(link.edge))]
      .filter((link) => (!lit || lit.has(link)) && claim(link.place));
    const onLeft = this.selected && (this.selected.to ?? this.selected).column >= columns.length / 2;

    return h('div', { onkeydown: ({ key }) => key === 'Escape' && this.deselect() },
      h('div.map', { onclick: ({ target }) => target.closest('button, .edge') || this.select(null) },
        h('div.column-titles', { style: { width: px(width) } }, columns.map(({ title, x }) => h('h2', { style: { left: px(x) } }, title))),
        h('div.canvas', { style: { width: px(width), height: px(height) } },
          h('svg', { width, height, 'aria-hidden': true }, links.map((link) => this.edgeView(link, lit, links.length <= MOST_ANIMATED))),
          vertices.map((vertex) => this.nodeView(vertex, columns, lit)),
          labelled.map((link) => this.labelView(link)))),
      this.selected && detailsView(this.selected, { links, gone: !present, onLeft, select: (item) => this.select(item), close: () => this.deselect() }));
  }
}
