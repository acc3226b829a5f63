// How a rule is getting on: who still uses a forward's old name, and the state of a queue.
import { h } from '../lib/dom.js';
import { count, plural } from '../lib/format.js';
import { href } from '../lib/route.js';
import { badge, button, chips, clientLink, moment, prose } from '../lib/widgets.js';
import { showAside } from './aside.js';

const usersOf = (rule) => `${plural(rule.old_name_count, 'client')} still ${rule.old_name_count === 1 ? 'uses' : 'use'} the old name`;

const lastUse = (rule) => rule.old_name_used && h('span.hint', 'Last publish on it: ', moment(rule.old_name_used));

export function ruleProgress(rule) {
  const forward = rule.kind === 'forward';
  const hasQueue = Boolean(rule.weights || rule.url || rule.remote);
  // Any other rule has figures only for what its programs set aside.
  const hasPrograms = Boolean(rule.map || rule.unmap || rule.decode) || (!hasQueue && rule.accepted !== undefined);
  return h('div.progress',
    forward && h('a', { href: href('migrate', { id: rule.id }) }, rule.old_name_count ? usersOf(rule) : h('span.state.good', 'Nobody uses the old name')),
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
