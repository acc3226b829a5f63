// What surrounds every page: navigation, the state of the connection, and the theme switch.
import { accountView } from './account.js';
import { app } from './lib/app.js';
import { h } from './lib/dom.js';
import { bytes, capital, clock, duration } from './lib/format.js';
import { icon } from './lib/icons.js';
import { prefer } from './lib/preferences.js';
import { href } from './lib/route.js';
import { toastView } from './lib/toast.js';
import { button, iconButton, notice } from './lib/widgets.js';
import { clusterNotice } from './pages/cluster.js';

const systemDark = matchMedia('(prefers-color-scheme: dark)');
systemDark.addEventListener('change', () => app.redraw());

function themeSwitch() {
  const root = document.documentElement;
  const system = systemDark.matches ? 'dark' : 'light';
  const other = (root.dataset.theme || system) === 'dark' ? 'light' : 'dark';
  return iconButton(other === 'dark' ? 'moon' : 'sun', `Use the ${other} theme`, () => {
    // Choosing the system's theme means following the system again.
    root.dataset.theme = other === system ? '' : other;
    prefer('theme', root.dataset.theme);
    app.redraw();
  });
}

function liveness(outage) {
  if (outage) return h('span.state.bad', { role: 'status' }, 'Reconnecting');
  return h('span.state', { class: app.status && 'good', role: 'status' }, app.status ? 'Live' : 'Connecting');
}

export function frame({ sections, section, outage, content }) {
  const { status } = app;
  const group = section.under ?? section.path;
  const siblings = sections.filter((s) => (s.under ?? s.path) === group);
  const tab = (s) => h('a', { href: href(s.path), 'aria-current': s === section ? 'page' : s.path === group ? 'true' : null }, icon(s.icon), s.title);
  const lowerTab = (s) => h('a', { href: href(s.path), 'aria-current': s === section ? 'page' : null }, s.title);
  return [
    button('Skip to the content', () => document.querySelector('main').focus(), { class: 'skip' }),
    h('header.top',
      h('a.brand', { href: href('') }, h('img', { src: 'ui/icon.svg', alt: '', width: 26, height: 26 }), 'vtmq'),
      h('nav', { 'aria-label': 'Pages' }, sections.filter((s) => !s.under && (!s.shown || s.shown(status))).map(tab)),
      h('div.corner', liveness(outage), accountView(status), themeSwitch())),
    siblings.length > 1 && h('nav.lower', { 'aria-label': `Pages under ${siblings[0].title}` }, siblings.map(lowerTab)),
    h('main', { tabindex: -1, class: outage && 'stale' },
      outage && notice('bad', h('strong', `${capital(outage.cause)}.`),
        ` Nothing here is newer than ${clock(outage.since)}. The console keeps trying.`),
      clusterNotice(status?.cluster),
      status?.store_full && notice('warn', h('strong', 'The store is full.'),
        ' The broker refuses what it would have to store. Kick a client with a long queue, or discard a backlog.'),
      status?.warnings?.slice(0, 2).map((warning) => notice('warn', `${capital(warning.text)}. To cure it: `, h('code', warning.cure))),
      status?.store_damage && notice('bad', h('strong', 'The store is damaged.'),
        ` ${capital(status.store_damage)}. The broker goes on without what it cannot read. Stop it, and run vtmq verify.`),
      h('div.page', { key: section.path }, content)),
    h('footer.bottom', status && `vtmq ${status.version} · up ${duration(status.uptime_seconds)} · ${bytes(status.store_bytes)} stored`),
    toastView(),
  ];
}
