// Two questions that send nothing: where would this message go, and which topic would it join?
import { ask } from '../lib/api.js';
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { checkField, choiceField, form, linesField, textField } from '../lib/fields.js';
import { icon } from '../lib/icons.js';
import { saveParams } from '../lib/route.js';
import { badge, button, empty, loading, name, notice, pageHead, problem } from '../lib/widgets.js';
import { explanationView } from './explanation.js';

class Question {
  answer = null; // {request, reply} or {error}
  asked = 0;

  async ask(command, request) {
    const turn = ++this.asked;
    const answer = await ask(command, request).then((reply) => ({ request, reply }), (error) => ({ error: error.message }));
    if (turn === this.asked) this.answer = answer;
    app.redraw();
  }

  view(show, unasked) {
    const { answer } = this;
    const content = answer ? h('div.padded', problem(answer.error) || show(answer.reply, answer.request)) : this.asked ? loading() : unasked;
    return h('section.card.answer', { 'aria-live': 'polite' }, content);
  }
}

function candidatesView({ topic, candidates }) {
  const candidate = (c) => h('li',
    h('span.tags', name(c.topic), c.open && badge('open', 'good'), h('span.hint', c.keywords.join(', '))),
    h('span.score', h('span.meter', h('i', { style: { width: `${100 * c.score}%` } })), c.score.toFixed(2)));
  return [
    topic ? notice('good', 'Published to $auto, this would join ', name(topic), '.')
      : notice('warn', 'No open topic fits. Published to $auto, this would start a topic under auto/.'),
    app.status?.reads_all === false && h('p.hint', 'You may not see every topic: this leaves out those that the ACL does not let you read, and answers for your own rights.'),
    candidates.length > 0 && h('section', h('h3', 'The closest topics'), h('ul.rows', candidates.map(candidate))),
  ];
}

const submit = (label) => h('div', h('button.button.primary', { type: 'submit' }, label));

// What is missing from a message that a link from Drops has brought.
const FROM_DROPS = new Map([
  ['cut', ['warn', 'The dropped message’s payload was too long to keep. Without it, conditions and programs may answer differently.']],
  ['hidden', ['warn', 'You may not see the dropped message’s payload. Without it, conditions and programs may answer differently.']],
  ['other', ['warn', 'The broker has not kept the dropped message. This is another one on its topic, with no publisher or payload.']],
]);

// payloadFields has a token in place of the text while the broker supplies the payload.
function payloadFields(values) {
  if (!values.payload_of) {
    return [
      linesField(values, 'payload', { label: 'Payload', placeholder: '{"temp":190}' }),
      checkField(values, 'base64', { label: 'The payload is binary, written in Base64' }),
    ];
  }
  const type = () => {
    values.payload_of = '';
    app.redraw();
    document.querySelector('[name=payload]').focus();
  };
  const source = values.payload_of === 'retained' ? 'The whole retained value' : 'The whole dropped payload';
  return h('div.field', h('span', 'Payload'), h('div', button([source, icon('close')], type, { class: 'token', title: 'Type a payload instead' })));
}

export function explainPage(params) {
  const values = { qos: '1', ...params, retain: params.retain === 'true', base64: params.base64 === 'true' };
  const [explanation, finding] = [new Question(), new Question()];
  function save() {
    const { client, user, topic, payload, payload_of, qos, retain, base64, drop, text } = values;
    saveParams({ client, user, topic, payload, payload_of, qos: qos !== '1' && qos, retain, base64, drop, text });
  }
  function explain(drop) {
    const { client, user, topic, payload, payload_of, qos, retain, base64 } = Object.assign(values, { drop });
    save();
    explanation.ask('explain', { client, user, topic, [base64 ? 'payload_base64' : 'payload']: payload, payload_of, qos: Number(qos), retain });
  }
  function find() {
    save();
    finding.ask('find', { text: values.text });
  }
  if (values.topic) explain(values.drop);
  if (values.text) find();

  const view = () => [
    pageHead('Explain', 'Follow a message through the rules and rights that hold now. Nothing is sent, and nothing changes.'),
    FROM_DROPS.has(values.drop) && notice(...FROM_DROPS.get(values.drop)),
    h('div.question',
      form({ class: 'card padded', 'aria-label': 'Explain a message' }, explain,
        h('h2', 'Where would this message go?'),
        textField(values, 'topic', { label: 'Topic', required: true, placeholder: 'factory/line1/oven/temp' }),
        h('div.fields',
          h('div.half', textField(values, 'client', { label: 'Client ID', placeholder: 'optional' })),
          h('div.half', textField(values, 'user', { label: 'User', placeholder: 'optional' }))),
        payloadFields(values),
        h('div.fields',
          h('div.half', choiceField(values, 'qos', { label: 'QoS', options: ['0', '1', '2'].map((qos) => [qos, qos]) })),
          h('div.half.low', checkField(values, 'retain', { label: 'Retain' }))),
        submit('Explain')),
      explanation.view(explanationView, empty('explain', 'Ask about a message', 'See each rule that would act on it, who would receive it, and who would not.'))),
    h('div.question',
      form({ class: 'card padded', 'aria-label': 'Find a topic' }, find,
        h('h2', 'Which topic is this about?'),
        textField(values, 'text', { label: 'A message or a phrase', required: true, placeholder: 'the press needs a repair' }),
        app.status && h('p.hint', `Matcher: ${app.status.matcher.text}.`),
        submit('Find')),
      finding.view(candidatesView, empty('topics', 'Find a topic by meaning', 'See which topics fit a text, and which it would join.'))),
  ];
  return { view };
}
