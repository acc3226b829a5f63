// The panel about one topic: its last value, its messages as they come, its subscribers and its rules.
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { checkField, linesField } from '../lib/fields.js';
import { clock, count, plural } from '../lib/format.js';
import { nameField, nameOf } from '../lib/names.js';
import { patternFor } from '../lib/patterns.js';
import { Query } from '../lib/query.js';
import { href } from '../lib/route.js';
import {
  badge, button, chips, clientLink, facts, iconButton, kindBadge, linkButton, loading, moment, name, notice, payload, problem, prose, ruleLink, shortPayload,
} from '../lib/widgets.js';
import { proposeChange } from '../rules/change.js';
import { ruleSummary } from '../rules/summary.js';

const SMALL = { class: 'small' };

// describe asks for the topic too if it is given none.
export function describe({ topic, description = '', open = false } = {}, after = undefined) {
  const values = { description, open };
  const chosen = () => topic ?? nameOf(values, 'topic');
  proposeChange({
    title: () => 'Describe a topic', verb: () => 'Save', done: 'The description is saved.', undoable: true,
    form: () => [
      h('p', 'Say what ', topic ? name(topic) : 'a topic', ' is about. Routing by meaning reads this too.'),
      !topic && nameField(values, 'topic', { label: 'Topic', required: true, autofocus: true, placeholder: 'alerts/leak', hint: 'It need not have had a message.' }),
      linesField(values, 'description', { label: 'Description', rows: 3, autofocus: Boolean(topic), hint: description && 'Leave it empty to take the description away.' }),
      checkField(values, 'open', { label: 'Open: messages that are routed by meaning may land here' }),
      app.status && h('p.hint', `Matcher: ${app.status.matcher.text}.`),
    ],
    request() {
      const text = values.description.trim();
      // Sending an unchanged flag would pin what the config's semantic.open decides.
      return ['describe', { topic: chosen(), description: text, clear: description && !text ? true : undefined, open: values.open === open ? undefined : values.open }];
    },
    after: () => after?.(chosen()),
  });
}

const part = (title, aside, ...content) => h('section', { key: title }, h('div.spread', h('h3', title), aside), content);

function lastValue({ messages: [latest], retained }) {
  const isRetained = retained && (!latest || latest.sampled || latest.retain) && !(Date.parse(latest?.time) > Date.parse(retained.time) + 1000);
  const value = isRetained ? retained : latest;
  if (!value) return part('Last value', null, h('p.hint', 'Nothing is retained, and no message has come lately.'));
  const source = isRetained ? 'Retained ' : value.sampled ? 'A sample from ' : 'Published ';
  return part('Last value', h('span.hint', source, moment(value.time), ` · QoS ${value.qos}`),
    value.cause ? problem(`It has no value under this name: ${value.cause}`) : payload(value),
    retained && !isRetained && h('p.hint', 'Retained ', moment(retained.time), ': ', retained.cause ? prose(retained.cause) : shortPayload(retained)));
}

const messageRow = (m) => h('li', { key: m.number },
  h('span.hint', `${clock(m.time)} `, m.client && name(m.client), m.published_on && [' on ', name(m.published_on)], m.sampled && ' · a sample'),
  m.cause ? h('span.trouble', prose(m.cause)) : shortPayload(m));

const subscriberRow = (s) => h('li',
  h('span', h('span.state', { class: s.connected && 'good', role: 'img', 'aria-label': s.connected ? 'connected' : 'offline' }), clientLink(s.client)),
  h('span.qualifiers', s.as && h('span', 'as ', name(s.as)), s.group && h('span', 'takes turns in ', name(s.group)), s.conditional && h('span', 'with a condition')));

const ruleRow = (rule) => h('li', { key: rule.id }, h('div.tags', h('span.id', ruleLink(rule.id)), kindBadge(rule.kind), ruleSummary(rule)));

export class TopicPanel {
  paused = null; // the messages that are held still for reading

  constructor(topic, close) {
    Object.assign(this, { topic, close });
    this.peek = new Query('peek', {}, () => ({ topic }));
    this.below = new Query('tree', {}, () => ({ topic: `${topic}/`, limit: 1 }));
  }

  load() {
    return Promise.all([this.peek.load(), this.below.reply ?? this.below.load()]);
  }

  messages({ messages }) {
    const shown = this.paused ?? messages;
    const toggle = () => {
      this.paused = this.paused ? null : messages;
      app.redraw();
    };
    return part('Messages', button(this.paused ? 'Follow' : 'Pause', toggle, { class: 'link' }),
      shown.length > 0 ? h('ul.feed', { tabindex: 0, 'aria-label': 'Messages, newest first' }, shown.map(messageRow)) : h('p.hint', 'Listening. Messages appear here as they come.'));
  }

  actions(entry, rules) {
    const { topic } = entry;
    const filter = this.below.reply?.total > 0 ? `${topic}/#` : topic;
    const isSystem = topic.startsWith('$SYS');
    return h('div.actions',
      !isSystem && linkButton(filter === topic ? 'Rename' : 'Rename with all below', href('migrate', { from: patternFor(filter) }), { class: 'small primary' }),
      !isSystem && !entry.hidden && button('Describe', () => describe(entry), SMALL),
      !isSystem && linkButton('Explain', href('explain', { topic, payload_of: entry.retained && 'retained' }), SMALL),
      rules.some((rule) => rule.kind === 'record') && linkButton('Recorded', href('recorded', { filter: topic }), SMALL),
      !isSystem && linkButton('Show on the map', href('', { topic: filter }), SMALL));
  }

  content() {
    if (!this.peek.reply || this.peek.refusal) return problem(this.peek.refusal) || loading();
    const { peek: entry, rules } = this.peek.reply;
    const unlisted = entry.subscriber_count - entry.subscribers.length;
    return [
      this.actions(entry, rules),
      facts(
        ['Now called', entry.topic !== this.topic && name(entry.topic)],
        ['Description', !entry.hidden && (entry.description ? prose(entry.description) : h('span.hint', 'None'))],
        ['By meaning', entry.open && [badge('open', 'good'), ' Messages may land here']],
        ['Former names', entry.former?.length > 0 && chips(entry.former, name)],
        ['Held', entry.held > 0 && `${plural(entry.held, 'message')}, for the first subscriber`]),
      entry.hidden ? notice('warn', 'You may not see this topic’s description and messages. The ACL does not let you read it.') : [lastValue(entry), this.messages(entry)],
      part('Subscribers', null, entry.subscriber_count > 0 ? h('ul.rows', entry.subscribers.map(subscriberRow)) : h('p.hint', 'No client subscribes to it.'),
        unlisted > 0 && h('p.hint', `and ${count(unlisted)} more`)),
      part('Rules', null, rules.length > 0 ? h('ul.rows', rules.map(ruleRow)) : h('p.hint', 'No rule names it.')),
    ];
  }

  view() {
    return h('aside.card.padded.panel', { key: this.topic, tabindex: -1, 'aria-label': 'The topic', onkeydown: ({ key }) => key === 'Escape' && this.close() },
      h('header', h('h2', name(this.topic)), iconButton('close', 'Close the topic', this.close)), this.content());
  }
}
