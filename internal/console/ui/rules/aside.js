// The messages that a rule has set aside.
import { closeDialog, openDialog } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { Query } from '../lib/query.js';
import { button, empty, loading, moment, name, payload, problem, prose } from '../lib/widgets.js';
import { proposeChange } from './change.js';

export function showAside({ id }) {
  const query = new Query('aside', {}, () => ({ id }));
  const resend = () => proposeChange({
    title: () => `Resend what ${id} set aside`, verb: () => 'Resend', done: 'The messages were sent again.',
    request: () => ['resend', { id }],
  });
  const discard = () => proposeChange({
    title: () => `Discard what ${id} set aside`, verb: () => 'Discard', done: 'The messages are discarded.', danger: true,
    about: 'They cannot be brought back.', request: () => ['aside', { id, discard: true }],
  });
  const message = (m) => h('li',
    h('div.spread', name(m.topic), h('span.hint', moment(m.time))), h('p.trouble', prose(m.cause)),
    // A payload that the operator may not read comes with its size alone.
    m.size > 0 && !m.payload && !m.payload_base64 ? h('p.hint', 'You may not see this message.') : payload(m));

  function content() {
    if (query.refusal) return problem(query.refusal);
    if (!query.reply) return loading();
    if (!query.reply.aside?.length) return empty('check', 'Nothing is set aside', 'No message waits to be sent again.');
    return [
      h('p', 'The rule’s program failed on these, or the other side refused them for good. Mend the cause, and then resend them.'),
      h('ul.stack', query.reply.aside.map(message)),
      h('div.actions',
        query.cursors.length > 0 && button('Previous', () => query.turnTo(query.cursors.slice(0, -1))),
        query.reply.cursor && button('Next', () => query.turnTo([...query.cursors, query.reply.cursor]))),
    ];
  }

  openDialog({
    title: () => `Set aside by ${id}`,
    load: () => query.load(),
    view: () => [
      h('div.body', { tabindex: -1, autofocus: true }, content()),
      h('footer', button('Close', closeDialog),
        query.reply?.aside?.length > 0 && [button('Discard all', discard), button('Resend all', resend, { class: 'primary' })]),
    ],
  });
}
