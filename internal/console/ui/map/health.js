// Says what is amiss with the receivers that a node stands for, or that an edge leads to.
import { h } from '../lib/dom.js';
import { count, plural, short } from '../lib/format.js';
import { notice, prose } from '../lib/widgets.js';

// A busy receiver always has a few messages on their way.
const isBehind = ({ queued = 0, rate = 0, offline, failing, kind }) => queued > (offline || failing || kind === 'group' ? 0 : Math.max(20, 2 * rate));

// isStopped is true if none of the receivers gets anything.
export const isStopped = ({ offline = 0, failing = 0, receivers }) => offline + failing === receivers;

// toneOf is nothing while all is well.
export const toneOf = (item) => (item.failing || item.dropping ? 'bad' : (item.offline || isBehind(item)) && 'warn');

// statesOf gives a few words for each thing that is amiss, the cause first.
export function statesOf(item) {
  const some = (state) => item[state] > 0 && (item.receivers > 1 ? `${count(item[state])} ${state}` : state);
  return [some('failing'), some('offline'), some('dropping'), isBehind(item) && `${short(item.queued)} queued`].filter(Boolean);
}

export function healthView(item) {
  const { failing, offline, dropping, queued, receivers } = item;
  const subject = (n) => (receivers > 1 ? `${count(n)} of these ${count(receivers)} ${n === 1 ? 'is' : 'are'}` : 'It is');
  return toneOf(item) && notice(toneOf(item),
    failing > 0 && h('p', `${subject(failing)} failing: `, prose(item.trouble)),
    offline > 0 && h('p', `${subject(offline)} offline.`),
    dropping > 0 && h('p', `${subject(dropping)} losing messages, as `, h('code', item.drop_reason), '.'),
    isBehind(item) && h('p', `${plural(queued, 'message')} ${queued === 1 ? 'is' : 'are'} queued.`));
}
