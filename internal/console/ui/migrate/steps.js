// The outline of a migration's screen.
import { h } from '../lib/dom.js';
import { icon } from '../lib/icons.js';

const STEPS = ['Names', 'Payloads', 'Preview', 'Move clients', 'Finish'];

// stepper marks the steps before the one with this number as done.
export const stepper = (reached) => h('ol.stepper', { 'aria-label': 'Steps of a migration' }, STEPS.map((title, i) =>
  h('li', { class: i + 1 < reached && 'done', 'aria-current': i + 1 === reached ? 'step' : null }, h('span.mark', i + 1 < reached ? icon('check') : i + 1), h('span', title))));

export const step = (number, title, about, ...content) => h('section.card.padded.stage', { key: title, 'aria-label': title },
  h('header', h('span.mark', number), h('div', h('h2', title), h('p.hint', about))), content);
