// Line charts of the broker's samples. The lines stretch with the page, and the labels are HTML
// so that they do not.
import { app } from './app.js';
import { h } from './dom.js';
import { clock, short } from './format.js';

const SIDE = 1000;
const SPARK_SAMPLES = 60;
// The broker takes a sample every 2 s.
const LONGEST_PAUSE = 5000;

// ceiling is a round number, no less than most, whose half is round too.
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return unit * [2, 3, 4, 6, 8, 10].find((n) => n * unit >= most);
}

const timeOf = (sample) => Date.parse(sample.time);

// placeOf is where a sample stands in time, from 0 to 1.
const placeOf = (samples, sample) => (timeOf(sample) - timeOf(samples[0])) / (timeOf(samples.at(-1)) - timeOf(samples[0]) || 1);

const timeAt = (samples, place) => timeOf(samples[0]) + place * (timeOf(samples.at(-1)) - timeOf(samples[0]));

// runsOf divides the samples where the broker has taken none for a while.
function runsOf(samples) {
  const runs = [];
  samples.forEach((sample, i) => {
    if (i === 0 || timeOf(sample) - timeOf(samples[i - 1]) > LONGEST_PAUSE) runs.push([]);
    runs.at(-1).push(sample);
  });
  return runs;
}

function plot(samples, fields, top) {
  const x = (sample) => (SIDE * placeOf(samples, sample)).toFixed(1);
  const line = (run, field) => run.map((s) => `${x(s)},${(SIDE * (1 - (s[field] ?? 0) / top)).toFixed(1)}`).join(' ');
  const runs = samples.length > 1 ? runsOf(samples) : [];
  return h('svg.plot', { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: 'none', 'aria-hidden': true },
    runs.slice(1).map((run, i) => h('rect.gap', { x: x(runs[i].at(-1)), width: x(run[0]) - x(runs[i].at(-1)), height: SIDE })),
    fields.map((field) => h('g', { 'data-series': field }, runs.map((run) => [
      h('polygon', { points: `${x(run[0])},${SIDE} ${line(run, field)} ${x(run.at(-1))},${SIDE}` }), h('polyline', { points: line(run, field) }),
    ]))));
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
    const time = last > 0 && timeAt(samples, this.pointed ?? 1);
    const distance = (i) => Math.abs(timeOf(samples[i]) - time);
    const index = samples.reduce((nearest, _, i) => (distance(i) < distance(nearest) ? i : nearest), 0);
    const sample = samples[index];
    const inGap = last > 0 && distance(index) > LONGEST_PAUSE / 2;
    const follow = ({ clientX, currentTarget: area }) => this.point((clientX - area.getBoundingClientRect().left) / area.clientWidth);
    const step = (by) => this.point(placeOf(samples, samples[index + by] ?? sample));
    const reading = {
      tabindex: 0, role: 'img', 'aria-label': `${this.title}, at most ${short(highest(samples, fields))}. The arrow keys move through time.`,
      onpointerdown: follow,
      onpointermove: follow,
      // A finger leaves as soon as it is lifted, and its reading stays until the focus moves.
      onpointerleave: ({ pointerType }) => pointerType === 'mouse' && this.point(null),
      onblur: () => this.pointed !== null && queueMicrotask(() => this.point(null)),
      onkeydown: ({ key }) => (key === 'ArrowLeft' || key === 'ArrowRight') && step(key === 'ArrowLeft' ? -1 : 1),
    };
    const caption = this.pointed === null || !sample ? this.unit : inGap ? `at ${clock(time)}, the broker took no samples` : `at ${clock(sample.time)}`;
    return h('figure.card.chart',
      h('figcaption',
        h('div', h('h2', this.title), h('span.hint', caption)),
        sample && h('ul.legend', this.series.map(([field, label]) => h('li', { 'data-series': field }, `${label} `, h('strong', inGap ? '–' : short(sample[field])))))),
      last < 1 ? h('p.hint.waiting', 'Collecting the first samples…') : h('div.axes',
        h('div.scale', [top, top / 2, 0].map((n) => h('span', short(n)))),
        h('div.area', reading, plot(samples, fields, top), this.pointed !== null && h('i.cursor', { style: { left: `${100 * (inGap ? this.pointed : placeOf(samples, sample))}%` } })),
        h('div.times', [0, 0.5, 1].map((place) => h('span', clock(timeAt(samples, place)))))));
  }
}
