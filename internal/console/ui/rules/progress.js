// How a rule is getting on: who still uses a forward's old name, and the state of a queue.
import { openDialog } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { count, plural } from '../lib/format.js';
import { Query } from '../lib/query.js';
import { badge, button, chips, clientLink, loading, moment, name, notice, problem, prose } from '../lib/widgets.js';
import { showAside } from './aside.js';

const usersOf = (rule) => `${plural(rule.old_name_count, 'client')} still ${rule.old_name_count === 1 ? 'uses' : 'use'} the old name`;

const lastUse = (rule) => rule.old_name_used && h('span.hint', 'Last publish on it: ', moment(rule.old_name_used));

function showOldNameClients({ id, from }) {
  const query = new Query('rules', {}, () => ({ id }));
  function content() {
    if (!query.reply) return problem(query.refusal) || loading();
    const [rule] = query.reply.rules ?? [];
    if (!rule) return h('p', 'This forward has been removed.');
    if (!rule.old_name_count) return notice('good', 'Nobody uses the old name.');
    return [
      h('p', `${usersOf(rule)}, `, name(from), '. Once they have all moved, the forward can be removed.'),
      chips(rule.old_name_clients, (client) => [clientLink(client), ' ', h('span.hint', rule.old_name_connected?.includes(client) ? 'connected' : ['seen ', moment(rule.old_name_seen[client])])], rule.old_name_count, Infinity),
      lastUse(rule),
    ];
  }
  openDialog({ title: () => `Progress of forward ${id}`, load: () => query.load(), view: () => h('div.body', { tabindex: -1, autofocus: true }, content()) });
}

export function ruleProgress(rule) {
  const forward = rule.kind === 'forward';
  const hasQueue = Boolean(rule.weights || rule.url || rule.remote);
  // Any other rule has figures only for what its programs set aside.
  const hasPrograms = Boolean(rule.map || rule.unmap || rule.decode) || (!hasQueue && rule.accepted !== undefined);
  return h('div.progress',
    forward && (rule.old_name_count
      ? button(usersOf(rule), () => showOldNameClients(rule), { class: 'link' })
      : h('span.state.good', 'Nobody uses the old name')),
    forward && lastUse(rule),
    hasQueue && h('span.hint', [
      `${count(rule.delivered)} delivered`, `${count(rule.waiting)} waiting`, rule.dropped && `${count(rule.dropped)} dropped`,
    ].filter(Boolean).join(' · ')),
    rule.former_members && h('span.hint', 'Former members that get nothing: ', chips(rule.former_members, clientLink)),
    rule.draining && badge('removed, and draining', 'warn'),
    rule.trouble && h('span.trouble', prose(rule.trouble)),
    rule.set_aside > 0 && button(`${count(rule.set_aside)} set aside`, () => showAside(rule), { class: 'link' }),
    rule.failures > 0 && h('span.trouble', `${hasPrograms ? 'It has failed on' : 'The condition could not be evaluated for'} ${plural(rule.failures, 'message')}`));
}
