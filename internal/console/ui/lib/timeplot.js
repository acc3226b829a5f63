// A small plot of some series of numbers against time. Its scale fits the values, and need not start at zero.
import { app } from './app.js';
import { h } from './dom.js';
import { clock } from './format.js';
import { name } from './widgets.js';

const SIDE = 1000;
const KEY_STEP = 0.02;
const DAY = 86_400_000;
const TONES = ['--accent', '--violet', '--warn', '--blue'];

export const MOST_SERIES = TONES.length;

const number = new Intl.NumberFormat('en', { maximumSignificantDigits: 6 });
const shortNumber = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 4 });

// boundsOf has round numbers around the values.
function boundsOf(values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const unit = 10 ** Math.floor(Math.log10(most - least || Math.abs(most) || 1));
  const [low, high] = [Math.floor(least / unit) * unit, Math.ceil(most / unit) * unit];
  return low === high ? [low - unit, high + unit] : [low, high];
}

const nearest = (points, time) => points.reduce((best, point) => (Math.abs(point.time - time) < Math.abs(best.time - time) ? point : best));

export class TimePlot {
  pointed = null; // from 0 to 1: where the user is reading the values

  point(at) {
    this.pointed = at === null ? null : Math.min(Math.max(at, 0), 1);
    app.redraw();
  }

  // series have a label and some points of {time, value}, oldest first.
  view(title, series) {
    const points = series.flatMap((s) => s.points);
    const [low, high] = boundsOf(points.map((p) => p.value));
    const [first, last] = [Math.min(...points.map((p) => p.time)), Math.max(...points.map((p) => p.time))];
    const timeAt = (share) => first + share * (last - first);
    const timeText = (share) => (last - first > DAY ? new Date(timeAt(share)).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'short' }) : clock(timeAt(share)));
    const place = ({ time, value }) => `${((SIDE * (time - first)) / (last - first || 1)).toFixed(1)},${((SIDE * (high - value)) / (high - low)).toFixed(1)}`;
    const tone = (i) => ({ style: { '--tone': `var(${TONES[i]})` } });
    const follow = ({ clientX, currentTarget: area }) => this.point((clientX - area.getBoundingClientRect().left) / area.clientWidth);
    const reading = {
      tabindex: 0, role: 'img', 'aria-label': `${title}, between ${number.format(low)} and ${number.format(high)}. The arrow keys move through time.`,
      onpointerdown: follow, onpointermove: follow, onpointerleave: ({ pointerType }) => pointerType === 'mouse' && this.point(null),
      onkeydown: ({ key }) => ['ArrowLeft', 'ArrowRight'].includes(key) && this.point((this.pointed ?? 1) + (key === 'ArrowLeft' ? -KEY_STEP : KEY_STEP)),
    };
    return h('figure.timeplot',
      h('figcaption', h('ul.legend',
        series.map((s, i) => h('li', tone(i), name(s.label), ' ', h('strong', number.format(nearest(s.points, timeAt(this.pointed ?? 1)).value))))),
      h('span.hint', `at ${timeText(this.pointed ?? 1)}`)),
      h('div.axes',
        h('div.scale', [high, (high + low) / 2, low].map((n) => h('span', shortNumber.format(n)))),
        h('div.area', reading,
          // The first point is there twice, so that a lone one is drawn as a dot.
          h('svg.plot', { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: 'none', 'aria-hidden': true },
            series.map((s, i) => h('polyline', { ...tone(i), points: [s.points[0], ...s.points].map(place).join(' ') }))),
          this.pointed !== null && h('i.cursor', { style: { left: `${100 * this.pointed}%` } })),
        h('div.times', [0, 0.5, 1].map((share) => h('span', timeText(share))))));
  }
}
