// Who is signed in, and signing out. internal/console/signout.go says how that works.
import { app } from './lib/app.js';
import { h } from './lib/dom.js';
import { clip } from './lib/format.js';
import { button, empty } from './lib/widgets.js';

const NOBODY = 'signed-out';
const TIMEOUT = 5000;

// The page's own address may hold a login.
const home = location.origin + location.pathname;

let state = null; // null while signed in, and then one of STATES

const STATES = {
  leaving: ['history', 'Signing out…', ''],
  left: ['check', 'You are signed out', 'This browser has forgotten your login.'],
  stuck: ['warning', 'This browser may still hold your login', 'Close all of its windows to be sure that you are signed out.'],
};

export const isSignedOut = () => state !== null;

// Only XMLHttpRequest can give the browser a login to remember.
const logInAsNobody = () => new Promise((resolve) => {
  const request = new XMLHttpRequest();
  request.open('POST', new URL('sign-out', home), true, NOBODY, NOBODY);
  Object.assign(request, { timeout: TIMEOUT, onloadend: resolve }).send();
});

async function signOut() {
  state = 'leaving';
  app.redraw();
  await logInAsNobody();
  const check = await fetch(new URL('signed-out', home), { signal: AbortSignal.timeout(TIMEOUT) }).catch(() => null);
  state = check?.ok ? 'left' : 'stuck';
  app.redraw();
}

export function accountView(status) {
  if (!status) return null;
  if (!status.auth) return h('span.account', { title: 'The config has no auth section, so everybody who reaches this port is an operator.' }, 'No login');
  return [
    h('span.account', { title: `Signed in as ${status.user}` }, h('span.unseen', 'Signed in as '), h('code', clip(status.user ?? '', 24))),
    button('Sign out', signOut, { class: 'small' }),
  ];
}

export const signedOutView = () =>
  h('main', { role: 'status' }, empty(...STATES[state], state !== 'leaving' && button('Sign in', () => location.replace(home), { class: 'primary' })));
