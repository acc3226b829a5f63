// Turns a layout into pixels: the columns' places, each edge's curve, and room for the labels.
import { captionOf } from './words.js';

const NARROWEST_NODE = 124;
const WIDEST_NODE = 300;
const CHARACTER = 7.3; // of a node's label
const NODE_PADDING = 26;
const PLAIN_GAP = 44;
const LABEL_GAP = 100;
const LABEL_HEIGHT = 21;
const LOOP = 36;

// An edge that is special is more than plain MQTT, and always has a label.
export const isSpecial = (edge) => Boolean(edge.rule) || edge.kind === 'direct';

export const fitsIn = (width) => Math.floor((width - NODE_PADDING + 1) / CHARACTER);

// labelledHop is the step of a link on which its label stands: the one that is in no shared waypoint.
const labelledHop = ({ edge, stops }) => (edge.kind === 'publish' ? 0 : stops.length - 2);

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

// placeColumns sets each column's x and width, and returns the whole width. That is more than
// the room only if the names would otherwise be unreadable.
export function placeColumns({ columns, links }, room) {
  const gaps = columns.map((_, i) => (i === columns.length - 1 ? 0 : PLAIN_GAP));
  for (const link of links) {
    if (isSpecial(link.edge) || link.from.column >= link.to.column) gaps[link.stops[labelledHop(link)].column] = LABEL_GAP;
  }
  const targets = columns.map(({ vertices }) =>
    Math.max(NARROWEST_NODE, ...vertices.map(({ node }) => (node ? captionOf(node).join('').length : 0) * CHARACTER + NODE_PADDING)));
  const widthsUnder = (cap) => targets.map((wish) => Math.min(wish, cap));
  let cap = WIDEST_NODE;
  while (cap > 1.3 * NARROWEST_NODE && sum(widthsUnder(cap)) + sum(gaps) > room) cap -= 4;
  const widths = widthsUnder(cap);
  const spare = Math.max(room - sum(widths) - sum(gaps), 0);
  const widening = Math.min(spare / (3 * columns.length), 60);
  const spacing = (spare - widening * columns.length) / Math.max(columns.length - 1, 1);
  let x = 0;
  columns.forEach((column, i) => {
    Object.assign(column, { x, width: widths[i] + widening });
    x += column.width + gaps[i] + spacing;
  });
  return Math.floor(x - spacing);
}

// trace gives a link's SVG path, and the place for its label.
export function trace(link, columns) {
  const left = (vertex) => columns[vertex.column].x;
  const right = (vertex) => left(vertex) + columns[vertex.column].width;
  const { from, to, stops } = link;
  if (from.column >= to.column) {
    const [x, lift] = [right(from) + LOOP, from === to ? 12 : 0];
    return {
      path: `M${right(from)} ${from.y - lift}C${x} ${from.y - lift} ${x} ${to.y + lift} ${right(to)} ${to.y + lift}`,
      place: { x: right(from) + LABEL_GAP / 2, y: (from.y + to.y) / 2 },
    };
  }
  let path = `M${right(from)} ${from.y}`;
  for (let i = 1; i < stops.length; i++) {
    const [a, b] = [stops[i - 1], stops[i]];
    const middle = (right(a) + left(b)) / 2;
    path += `C${middle} ${a.y} ${middle} ${b.y} ${left(b)} ${b.y}${b === to ? '' : `H${right(b)}`}`;
  }
  const [a, b] = stops.slice(labelledHop(link));
  return { path, place: { x: (right(a) + left(b)) / 2, y: (a.y + b.y) / 2 } };
}

// labelPlacer returns a function that claims room for a label, unless another has it.
export function labelPlacer() {
  const taken = [];
  return (place) => {
    const free = !taken.some(({ x, y }) => Math.abs(x - place.x) < LABEL_GAP && Math.abs(y - place.y) < LABEL_HEIGHT);
    if (free) taken.push(place);
    return free;
  };
}
