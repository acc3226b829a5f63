// The dialog about one topic.
import { app } from '../lib/app.js';
import { openDialog } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { checkField, linesField } from '../lib/fields.js';
import { bytes, plural } from '../lib/format.js';
import { href } from '../lib/route.js';
import { button, chips, facts, linkButton, moment, name, payload, problem, prose } from '../lib/widgets.js';
import { proposeChange } from '../rules/change.js';
import { rename } from '../rules/editor.js';

function describe({ topic, description, open }) {
  const values = { description, open: Boolean(open) };
  proposeChange({
    title: () => 'Describe a topic', verb: () => 'Save', done: 'The description is saved.', undoable: true,
    form: () => [
      h('p', 'Say what ', name(topic), ' is about. Routing by meaning reads this too.'),
      linesField(values, 'description', { label: 'Description', rows: 3, autofocus: true, hint: 'Left empty, it stays as it was.' }),
      checkField(values, 'open', { label: 'Open: messages that are routed by meaning may land here' }),
      app.status && h('p.hint', `Matcher: ${app.status.matcher.text}.`),
    ],
    // Sending an unchanged flag would pin what the config's semantic.open decides.
    request: () => ['describe', { topic, description: values.description, open: values.open === Boolean(open) ? undefined : values.open }],
  });
}

// latest gives the topic's entry in the tree as it is now, if it still has one.
export function showTopic(known, latest) {
  function view() {
    const entry = latest() ?? known;
    const { topic, retained } = entry;
    const filter = entry.children ? `${topic}/#` : topic;
    return [
      h('div.body', { tabindex: -1, autofocus: true },
        facts(
          ['Description', entry.description ? prose(entry.description) : h('span.hint', 'None')],
          ['By meaning', entry.open ? 'Open: messages may land here' : 'Closed to publishes'],
          ['Former names', entry.former?.length > 0 && chips(entry.former, name)],
          ['Held', entry.held > 0 && `${plural(entry.held, 'message')}, for the first subscriber`],
          ['Retained', retained ? [retained.cause ? '' : `${bytes(retained.size)}, `, `QoS ${retained.qos ?? 0}, `, moment(retained.time)] : h('span.hint', 'Nothing')]),
        retained && h('div', retained.cause ? problem(`It has no value under this name: ${retained.cause}`) : payload(retained))),
      h('footer',
        button('Describe', () => describe(entry), { class: 'apart' }),
        linkButton('Explain', href('explain', { topic, payload: retained?.payload ?? retained?.payload_base64, base64: Boolean(retained?.payload_base64) })),
        linkButton('Show on the map', href('', { topic: filter })),
        button('Rename', () => rename(filter, filter), { class: 'primary' })),
    ];
  }
  openDialog({ title: () => name(known.topic), view });
}
