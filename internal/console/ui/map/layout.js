// Places the map's nodes in columns. The result depends on the graph's shape and not on its
// rates, so the map holds still while the traffic varies.

export const NODE_HEIGHT = 44;

const NODE_GAP = 12;
const WAYPOINT_HEIGHT = 4;
const SWEEPS = 4;
const COPY_COLUMNS = 2;

const TOPICS = 2;
const SINKS = TOPICS + COPY_COLUMNS + 2;
const RANKS = new Map([['publisher', 0], ['name', 1], ['topic', TOPICS], ['group', TOPICS + 1]]);
const TITLES = new Map([[0, 'Publishers'], [1, 'Old names'], [TOPICS, 'Actual topics'], [SINKS, 'Subscribers']]);

function titleOf(rank, vertices) {
  if (TITLES.has(rank)) return TITLES.get(rank);
  const has = (kind) => vertices.some(({ node }) => node.kind === kind);
  return [has('topic') && 'Copies', has('group') && 'Groups'].filter(Boolean).join(', ');
}

// rankNodes puts a copy or a group to the right of its source. Past COPY_COLUMNS, and in a
// cycle, an edge stays in its column or runs back.
function rankNodes(vertices, edges) {
  for (const vertex of vertices.values()) vertex.rank = RANKS.get(vertex.node.kind) ?? SINKS;
  const copies = edges.filter(({ from, to }) => from !== to && from.rank === TOPICS && to.rank === TOPICS);
  for (let rank = TOPICS; rank < TOPICS + COPY_COLUMNS; rank++) {
    const level = copies.filter(({ from, to }) => from.rank === rank && to.rank === rank);
    const targets = new Set(level.map(({ to }) => to));
    for (const { from, to } of level) {
      if (!targets.has(from)) to.rank = rank + 1;
    }
  }
  for (const { from, to } of edges) {
    if (to.node.kind === 'group' && from.node.kind === 'topic') to.rank = Math.max(to.rank, from.rank + 1);
  }
}

// addWaypoints gives an edge a waypoint in each column that it crosses, so that it passes between the
// nodes there. Edges of one kind that share their topic share their waypoints, but for binds, whose
// labels stand just before the topic.
function addWaypoints(columns, edges) {
  const waypoints = new Map();
  for (const link of edges) {
    const { from, to, edge } = link;
    const shared = JSON.stringify([edge.kind !== 'publish' && from.id, from.node.kind === 'publisher' && to.id]);
    link.stops = [from];
    for (let column = from.column + 1; column < to.column; column++) {
      const id = `${column} ${edge.kind} ${shared}`;
      if (!waypoints.has(id)) {
        waypoints.set(id, { id, column, height: WAYPOINT_HEIGHT, left: new Set(), right: new Set() });
        columns[column].vertices.push(waypoints.get(id));
      }
      link.stops.push(waypoints.get(id));
    }
    link.stops.push(to);
    for (let i = 1; from.column < to.column && i < link.stops.length; i++) {
      link.stops[i - 1].right.add(link.stops[i]);
      link.stops[i].left.add(link.stops[i - 1]);
    }
  }
}

const middleOf = (vertex, neighbours) => (neighbours.length ? neighbours.reduce((sum, n) => sum + n.y, 0) / neighbours.length : vertex.y);

// removeOverlaps moves each vertex as near to its targetY as the order allows: vertices that would overlap
// form a block, which stands at the mean of their targets.
function removeOverlaps(vertices) {
  const blocks = [];
  let offset = 0;
  for (const vertex of vertices) {
    vertex.offset = offset + vertex.height / 2;
    offset += vertex.height + NODE_GAP;
    let block = { vertices: [vertex], top: vertex.targetY - vertex.offset };
    while (blocks.length && blocks.at(-1).top > block.top) {
      const above = blocks.pop();
      const joined = [...above.vertices, ...block.vertices];
      block = { vertices: joined, top: (above.top * above.vertices.length + block.top * block.vertices.length) / joined.length };
    }
    blocks.push(block);
  }
  return { blocks, height: offset - NODE_GAP };
}

function arrangeColumn({ vertices }, neighboursOf, height) {
  for (const vertex of vertices) vertex.targetY = middleOf(vertex, neighboursOf(vertex));
  vertices.sort((a, b) => Math.round(a.targetY) - Math.round(b.targetY));
  const packed = removeOverlaps(vertices);
  for (const block of packed.blocks) {
    const top = Math.min(Math.max(block.top, 0), height - packed.height);
    for (const vertex of block.vertices) vertex.y = top + vertex.offset;
  }
}

// layOut returns the columns, each with its vertices from top to bottom, and a link for each edge
// with the vertices that it passes through. A vertex's y is its middle; one with no node is a waypoint.
export function layOut(nodes, edges) {
  const byLabel = nodes.toSorted((a, b) => a.label.localeCompare(b.label, 'en', { numeric: true }));
  const vertices = new Map(byLabel.map((node) => [node.id, { id: node.id, node, height: NODE_HEIGHT, left: new Set(), right: new Set() }]));
  const links = edges
    .map((edge) => ({ id: JSON.stringify([edge.from, edge.to, edge.kind]), edge, from: vertices.get(edge.from), to: vertices.get(edge.to) }))
    .filter(({ from, to }) => from && to)
    .sort((a, b) => (a.id < b.id ? -1 : 1));
  rankNodes(vertices, links);

  const ranked = Map.groupBy(vertices.values(), (vertex) => vertex.rank);
  const columns = [...ranked].sort(([a], [b]) => a - b).map(([rank, members]) => ({ title: titleOf(rank, members), vertices: members }));
  columns.forEach((column, i) => column.vertices.forEach((vertex) => { vertex.column = i; }));
  addWaypoints(columns, links);

  const height = Math.max(...columns.map((column) => column.vertices.reduce((sum, vertex) => sum + vertex.height + NODE_GAP, -NODE_GAP)));
  for (const column of columns) column.vertices.forEach((vertex, i) => { vertex.y = (height * (i + 0.5)) / column.vertices.length; });
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const column of columns) arrangeColumn(column, (vertex) => [...vertex.left], height);
    for (const column of columns.toReversed()) arrangeColumn(column, (vertex) => [...vertex.right], height);
  }
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const column of columns) arrangeColumn(column, (vertex) => [...vertex.left, ...vertex.right], height);
  }
  return { columns, links, height };
}
