// The one modal dialog. The browser traps the focus in it, and gives that back when it closes.
import { app } from './app.js';
import { h, render } from './dom.js';
import { iconButton } from './widgets.js';

const element = document.getElementById('dialog');
let shown = null;

// openDialog shows {title(), view()}, in place of any other. It polls the content's load(), if any.
export function openDialog(content) {
  shown = content;
  render(element, null);
  drawDialog();
  if (!element.open) element.showModal();
  focusInDialog('[autofocus]');
  if (content.load) app.refresh();
}

export function closeDialog() {
  element.close();
}

export const isShown = (content) => element.open && shown === content;

export function focusInDialog(selector) {
  element.querySelector(selector)?.focus();
}

export const loadDialog = () => shown?.load?.();

export function drawDialog() {
  render(element, shown && [
    h('header', h('h2', { id: 'dialog-title' }, shown.title()), iconButton('close', 'Close', closeDialog)),
    shown.view(),
  ]);
}

element.addEventListener('close', () => {
  if (element.open) return; // the event is late, and another dialog has been opened since
  shown = null;
  drawDialog();
});
