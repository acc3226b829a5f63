// Places the map's nodes in columns. The result depends on the graph's shape and not on its
// rates, so the map holds still while the traffic varies.

export const NODE_HEIGHT = 44;

const NODE_GAP = 12;
const LANE_HEIGHT = 4;
const SWEEPS = 4;
const COPY_COLUMNS = 2;

const TOPICS = 2;
const SINKS = TOPICS + COPY_COLUMNS + 2;
const RANKS = new Map([['publisher', 0], ['name', 1], ['topic', TOPICS], ['group', TOPICS + 1]]);
const TITLES = new Map([[0, 'Publishers'], [1, 'Old names'], [TOPICS, 'Actual topics'], [SINKS, 'Subscribers']]);

function titleOf(rank, spots) {
  if (TITLES.has(rank)) return TITLES.get(rank);
  const has = (kind) => spots.some(({ node }) => node.kind === kind);
  return [has('topic') && 'Copies', has('group') && 'Groups'].filter(Boolean).join(', ');
}

// rankNodes puts a copy or a group to the right of its source. Past COPY_COLUMNS, and in a
// cycle, an edge stays in its column or runs back.
function rankNodes(spots, edges) {
  for (const spot of spots.values()) spot.rank = RANKS.get(spot.node.kind) ?? SINKS;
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

// threadEdges gives an edge a lane in each column that it crosses, so that it passes between the
// nodes there. Edges of one kind that share their topic share their lanes, but for binds, whose
// labels stand just before the topic.
function threadEdges(columns, edges) {
  const lanes = new Map();
  for (const link of edges) {
    const { from, to, edge } = link;
    const shared = JSON.stringify([edge.kind !== 'publish' && from.id, from.node.kind === 'publisher' && to.id]);
    link.stops = [from];
    for (let column = from.column + 1; column < to.column; column++) {
      const id = `${column} ${edge.kind} ${shared}`;
      if (!lanes.has(id)) {
        lanes.set(id, { id, column, height: LANE_HEIGHT, left: new Set(), right: new Set() });
        columns[column].spots.push(lanes.get(id));
      }
      link.stops.push(lanes.get(id));
    }
    link.stops.push(to);
    for (let i = 1; from.column < to.column && i < link.stops.length; i++) {
      link.stops[i - 1].right.add(link.stops[i]);
      link.stops[i].left.add(link.stops[i - 1]);
    }
  }
}

const middleOf = (spot, neighbours) => (neighbours.length ? neighbours.reduce((sum, n) => sum + n.y, 0) / neighbours.length : spot.y);

// settle moves each spot as near to its wish as the order allows: spots that would overlap
// form a block, which stands at the mean of their wishes.
function settle(spots) {
  const blocks = [];
  let offset = 0;
  for (const spot of spots) {
    spot.offset = offset + spot.height / 2;
    offset += spot.height + NODE_GAP;
    let block = { spots: [spot], top: spot.wish - spot.offset };
    while (blocks.length && blocks.at(-1).top > block.top) {
      const above = blocks.pop();
      const joined = [...above.spots, ...block.spots];
      block = { spots: joined, top: (above.top * above.spots.length + block.top * block.spots.length) / joined.length };
    }
    blocks.push(block);
  }
  return { blocks, height: offset - NODE_GAP };
}

function arrangeColumn({ spots }, neighboursOf, height) {
  for (const spot of spots) spot.wish = middleOf(spot, neighboursOf(spot));
  spots.sort((a, b) => Math.round(a.wish) - Math.round(b.wish));
  const settled = settle(spots);
  for (const block of settled.blocks) {
    const top = Math.min(Math.max(block.top, 0), height - settled.height);
    for (const spot of block.spots) spot.y = top + spot.offset;
  }
}

// layOut returns the columns, each with its spots from top to bottom, and a link for each edge
// with the spots that it passes through. A spot's y is its middle; one with no node is a lane.
export function layOut(nodes, edges) {
  const byLabel = nodes.toSorted((a, b) => a.label.localeCompare(b.label, 'en', { numeric: true }));
  const spots = new Map(byLabel.map((node) => [node.id, { id: node.id, node, height: NODE_HEIGHT, left: new Set(), right: new Set() }]));
  const links = edges
    .map((edge) => ({ id: JSON.stringify([edge.from, edge.to, edge.kind]), edge, from: spots.get(edge.from), to: spots.get(edge.to) }))
    .filter(({ from, to }) => from && to)
    .sort((a, b) => (a.id < b.id ? -1 : 1));
  rankNodes(spots, links);

  const ranked = Map.groupBy(spots.values(), (spot) => spot.rank);
  const columns = [...ranked].sort(([a], [b]) => a - b).map(([rank, members]) => ({ title: titleOf(rank, members), spots: members }));
  columns.forEach((column, i) => column.spots.forEach((spot) => { spot.column = i; }));
  threadEdges(columns, links);

  const height = Math.max(...columns.map((column) => column.spots.reduce((sum, spot) => sum + spot.height + NODE_GAP, -NODE_GAP)));
  for (const column of columns) column.spots.forEach((spot, i) => { spot.y = (height * (i + 0.5)) / column.spots.length; });
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const column of columns) arrangeColumn(column, (spot) => [...spot.left], height);
    for (const column of columns.toReversed()) arrangeColumn(column, (spot) => [...spot.right], height);
  }
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const column of columns) arrangeColumn(column, (spot) => [...spot.left, ...spot.right], height);
  }
  return { columns, links, height };
}
