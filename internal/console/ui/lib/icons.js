// Line icons on a grid of 20.
import { h } from './dom.js';

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const paths = {
  map: `${ring(4, 5, 2)}${ring(4, 15, 2)}${ring(16, 10, 2)}M6 5c5 0 3 5 8 5M6 15c5 0 3-5 8-5`,
  migrate: 'M2.5 6h3c4.5 0 3.5 8 8 8h4M2.5 14h6M14.5 11l3 3-3 3',
  rules: 'M3 6h13m-3-3 3 3-3 3M17 14H4m3-3-3 3 3 3',
  history: `${ring(10, 10, 7)}M10 6v4l3 2`,
  topics: 'M3 4h9M6 4v11h3M6 9.5h3M12 9.5h5M12 15h5',
  clients: 'M6 6h8v8H6zM8 3v3m4-3v3M8 14v3m4-3v3M3 8h3m-3 4h3m8-4h3m-3 4h3',
  drops: 'M10 3c3 3.5 5 6 5 9a5 5 0 0 1-10 0c0-3 2-5.5 5-9z',
  explain: `${ring(9, 9, 5.5)}M13 13l4 4`,
  charts: 'M3 3v14h14M6 12l3-4 3 3 5-6',
  cluster: `${ring(10, 4.5, 2)}${ring(4, 15, 2)}${ring(16, 15, 2)}M9 6.3 5 13.2M11 6.3l4 6.9M6 15h8`,
  sun: `${ring(10, 10, 3)}M10 2v2m0 12v2M2 10h2m12 0h2M4.5 4.5l1.2 1.2m8.6 8.6 1.2 1.2m0-11-1.2 1.2m-8.6 8.6-1.2 1.2`,
  moon: 'M16.5 12A7 7 0 0 1 8 3.5a7 7 0 1 0 8.5 8.5z',
  plus: 'M10 4v12M4 10h12',
  close: 'M5 5l10 10M15 5 5 15',
  arrow: 'M3 10h13m-4-4 4 4-4 4',
  chevron: 'm8 5 5 5-5 5',
  undo: 'M7 4 3 8l4 4M3 8h9a4 4 0 0 1 0 8H9',
  check: 'm4 10.5 4 4 8-9',
  warning: 'M10 3 2 17h16zM10 8.5v4m0 2.2v.1',
};

export const icon = (name) => h('svg.icon', { viewBox: '0 0 20 20', 'aria-hidden': true }, h('path', { d: paths[name] }));
