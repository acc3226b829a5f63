// A short confirmation of what was just done.
import { app } from './app.js';
import { h } from './dom.js';
import { icon } from './icons.js';
import { iconButton } from './widgets.js';

const SHOWN_FOR = 10_000;

let content = null;
let timer;

export function toast(text, action) {
  content = [icon('check'), h('span', text), action, iconButton('close', 'Dismiss', dismiss)];
  clearTimeout(timer);
  timer = setTimeout(expire, SHOWN_FOR);
  app.redraw();
}

function expire() {
  if (document.querySelector('.toast:is(:hover, :focus-within)')) timer = setTimeout(expire, SHOWN_FOR);
  else dismiss();
}

function dismiss() {
  content = null;
  app.redraw();
}

export const toastView = () => h('div.toasts', { role: 'status' }, content && h('div.toast', content));
