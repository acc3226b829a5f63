// The clients of a migration, on the old name and on the new, and the rules that are left on the old one.
import { h } from '../lib/dom.js';
import { count, plural } from '../lib/format.js';
import { button, clientLink, kindBadge, moment, name, ruleLink, UNNAMED } from '../lib/widgets.js';
import { kick } from '../pages/client.js';
import { ruleActions } from '../pages/rules.js';
import { proposeChange } from '../rules/change.js';
import { ruleSummary } from '../rules/summary.js';

function pin({ from, to, keep = [], moved = [] }, client) {
  const others = [keep].flat().filter((pinned) => pinned !== client);
  proposeChange({
    title: () => 'Give a client the new name', verb: () => 'Give it the new name', done: 'It gets the new name now.', undoable: true,
    about: ['The filter of ', name(client), ' matches both names. It has kept the old one so far, and will get the new name and its shape.'],
    request: () => ['forward', { from, to, moved: [moved, client].flat(), keep: others.length > 0 ? others : undefined }],
  });
}

const uses = (c) => [c.publishes && 'publishes', c.subscribes && 'subscribes', c.matches_both && 'its filter matches both names'].filter(Boolean).join(' and ');

function remedy(c, rule) {
  const small = (label, spoken, run) => button(label, run, { class: 'small', 'aria-label': spoken });
  if (c.client === UNNAMED) return null;
  if (c.matches_both && rule.owner === 'operator') return small('Move it', `Move ${c.client}`, () => pin(rule, c.client));
  return !c.connected && small('Retire', `Retire ${c.client}`, () => kick(c.client));
}

function side(title, topic, { count: all, found, clients }, { none, action }) {
  const row = (c) => h('li', { key: c.client },
    h('div',
      h('span.state', { class: c.connected && 'good', role: 'img', 'aria-label': c.connected ? 'connected' : 'offline' }), clientLink(c.client),
      h('span.hint', ` ${uses(c)}`, !c.connected && c.seen && [' · seen ', moment(c.seen)])),
    action?.(c));
  return h('section.side', { 'aria-label': title },
    h('header', h('h3', `${title}: ${count(all)}`), name(topic)),
    clients.length > 0 ? h('ul.rows', clients.map(row)) : h('p.hint', all > 0 ? 'None of them matches the search.' : none),
    found > clients.length && h('p.hint', `and ${count(found - clients.length)} more; search to find one`));
}

export function progressBar({ old, new: moved }) {
  const all = old.count + moved.count;
  const text = all > 0 ? `${count(moved.count)} of ${plural(all, 'client')} on the new name` : 'No client has used either name yet';
  return h('div.moved', h('strong', { role: 'status' }, text), h('span.meter', h('i', { style: { width: `${(100 * moved.count) / (all || 1)}%` } })));
}

export const clientsView = (migration, rule) => h('div.pair.sides',
  side('On the old name', rule.from, migration.old, { none: 'Nobody uses the old name.', action: (c) => remedy(c, rule) }),
  side('On the new name', rule.to, migration.new, { none: 'A client appears here once it publishes or subscribes to the new name.' }));

export const rulesOnOldName = (rules, total) => total > 0 && h('section.side', { 'aria-label': 'Rules on the old name' },
  h('header', h('h3', `Rules on the old name: ${count(total)}`), h('span.hint', 'Give each the new name, and fit its condition and program to the new payload.')),
  h('ul.rows', rules.map((rule) => h('li.wrapped', { key: rule.id }, h('div.tags', ruleLink(rule.id), kindBadge(rule.kind), ruleSummary(rule)), ruleActions(rule)))),
  total > rules.length && h('p.hint', `and ${count(total - rules.length)} more`));
