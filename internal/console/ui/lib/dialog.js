// The one modal dialog. The browser traps the focus in it, and gives that back when it closes.
import { app } from './app.js';
import { h, render } from './dom.js';
import { button, iconButton } from './widgets.js';

const element = document.getElementById('dialog');
let shown = null;
let typed = false;
let leaving = null; // while the user is asked whether to lose what was typed, the element that had the focus
let onward = null; // what the user was about to do then, besides closing the dialog

// openDialog shows {title(), view()}, in place of any other. It polls the content's load(), if any,
// and calls its closed() when the user leaves it.
export function openDialog(content) {
  shown?.closed?.();
  [shown, typed, leaving] = [content, false, null];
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

// dismiss closes the dialog, but asks first if that would lose some typing. A second Escape answers no.
function dismiss() {
  if (!typed) return closeDialog();
  const back = leaving;
  [leaving, onward] = [back ? null : document.activeElement, null];
  drawDialog();
  return back ? back.focus() : focusInDialog('.leaving .primary');
}

export const holdsTyping = () => element.open && typed;

// askToLeave asks whether to lose what was typed, and calls then if the answer is yes.
export function askToLeave(then) {
  if (!leaving) dismiss();
  onward = then;
}

function discard() {
  closeDialog();
  onward?.();
}

const leavingView = () => h('div.leaving', { role: 'alert' },
  h('strong', 'Close, and lose what you typed?'), button('Discard', discard, { class: 'small' }), button('Keep editing', dismiss, { class: 'small primary' }));

export function drawDialog() {
  render(element, shown && [
    h('header', h('h2', { id: 'dialog-title' }, shown.title()), iconButton('close', 'Close', dismiss)),
    leaving && leavingView(),
    shown.view(),
  ]);
}

element.addEventListener('input', ({ target }) => {
  typed ||= target.matches('textarea, input:not([type=radio], [type=checkbox], [type=search])');
  leaving = null;
}, { capture: true });

// A browser lets a page refuse a cancel only once in a row, so Escape is taken before it becomes one.
function onCancel(event) {
  if (!holdsTyping()) return;
  event.preventDefault();
  dismiss();
}
addEventListener('keydown', (event) => event.key === 'Escape' && onCancel(event));
element.addEventListener('cancel', onCancel);

element.addEventListener('close', () => {
  if (element.open) return; // the event is late, and another dialog has been opened since
  shown?.closed?.();
  shown = null;
  drawDialog();
});
