// Line charts of the broker's samples. The lines stretch with the page, and the labels are HTML
// so that they do not.
import { app } from './app.js';
import { h } from './dom.js';
import { clock, short } from './format.js';

const SIDE = 1000;
const SPARK_SAMPLES = 60;

// ceiling is a round number, no less than most, whose half is round too.
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return unit * [2, 3, 4, 6, 8, 10].find((n) => n * unit >= most);
}

function plot(samples, fields, top) {
  const line = (field) => samples.map((s, i) =>
    `${((SIDE * i) / (samples.length - 1)).toFixed(1)},${(SIDE * (1 - (s[field] ?? 0) / top)).toFixed(1)}`).join(' ');
  return h('svg.plot', { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: 'none', 'aria-hidden': true },
    samples.length > 1 && fields.map((field) => h('g', { 'data-series': field },
      h('polygon', { points: `0,${SIDE} ${line(field)} ${SIDE},${SIDE}` }), h('polyline', { points: line(field) }))));
}

const highest = (samples, fields) => Math.max(0, ...samples.flatMap((s) => fields.map((field) => s[field] ?? 0)));

export function sparkline(samples, field) {
  const recent = samples.slice(-SPARK_SAMPLES);
  return plot(recent, [field], 1.2 * highest(recent, [field]) || 1);
}

export class Chart {
  pointed = null; // from 0 to 1: where the user is reading the values

  // series are pairs of a sample's field and its label.
  constructor(title, unit, series) {
    Object.assign(this, { title, unit, series });
  }

  point(at) {
    this.pointed = at === null ? null : Math.min(Math.max(at, 0), 1);
    app.redraw();
  }

  view(samples) {
    const fields = this.series.map(([field]) => field);
    const top = ceiling(highest(samples, fields));
    const last = samples.length - 1;
    const index = Math.round((this.pointed ?? 1) * last);
    const sample = samples[index];
    const reading = {
      tabindex: 0, role: 'img', 'aria-label': `${this.title}, at most ${short(highest(samples, fields))}. The arrow keys move through time.`,
      onpointermove: ({ clientX, currentTarget: area }) => this.point((clientX - area.getBoundingClientRect().left) / area.clientWidth),
      onpointerleave: () => this.point(null),
      onblur: () => this.pointed !== null && queueMicrotask(() => this.point(null)),
      onkeydown: ({ key }) => (key === 'ArrowLeft' || key === 'ArrowRight') && this.point((index + (key === 'ArrowLeft' ? -1 : 1)) / last),
    };
    return h('figure.card.chart',
      h('figcaption',
        h('div', h('h2', this.title), h('span.hint', this.pointed !== null && sample ? `at ${clock(sample.time)}` : this.unit)),
        sample && h('ul.legend', this.series.map(([field, label]) => h('li', { 'data-series': field }, `${label} `, h('strong', short(sample[field])))))),
      last < 1 ? h('p.hint.waiting', 'Collecting the first samples…') : h('div.axes',
        h('div.scale', [top, top / 2, 0].map((n) => h('span', short(n)))),
        h('div.area', reading, plot(samples, fields, top), this.pointed !== null && h('i.cursor', { style: { left: `${(100 * index) / last}%` } })),
        h('div.times', [0, last >> 1, last].map((i) => h('span', clock(samples[i].time))))));
  }
}
