// Two questions that send nothing: where would this message go, and which topic would it join?
import { ask } from '../lib/api.js';
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { checkField, choiceField, form, linesField, textField } from '../lib/fields.js';
import { saveParams } from '../lib/route.js';
import { badge, empty, loading, name, notice, pageHead, problem } from '../lib/widgets.js';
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
    candidates.length > 0 && h('section', h('h3', 'The closest topics'), h('ul.rows', candidates.map(candidate))),
  ];
}

const submit = (label) => h('div', h('button.button.primary', { type: 'submit' }, label));

export function explainPage(params) {
  const values = { qos: '1', ...params, retain: params.retain === 'true', base64: params.base64 === 'true' };
  const [explanation, finding] = [new Question(), new Question()];
  function explain() {
    const { client, user, topic, payload, qos, retain, base64 } = values;
    saveParams({ client, user, topic, payload, qos: qos !== '1' && qos, retain, base64 });
    explanation.ask('explain', { client, user, topic, [base64 ? 'payload_base64' : 'payload']: payload, qos: Number(qos), retain });
  }
  if (values.topic) explain();

  const view = () => [
    pageHead('Explain', 'Follow a message through the rules. Nothing is sent, and nothing changes.'),
    h('div.question',
      form({ class: 'card padded', 'aria-label': 'Explain a message' }, explain,
        h('h2', 'Where would this message go?'),
        textField(values, 'topic', { label: 'Topic', required: true, placeholder: 'factory/line1/oven/temp' }),
        h('div.fields',
          h('div.half', textField(values, 'client', { label: 'Client ID', placeholder: 'optional' })),
          h('div.half', textField(values, 'user', { label: 'User', placeholder: 'optional' }))),
        linesField(values, 'payload', { label: 'Payload', placeholder: '{"temp":190}' }),
        checkField(values, 'base64', { label: 'The payload is binary, written in Base64' }),
        h('div.fields',
          h('div.half', choiceField(values, 'qos', { label: 'QoS', options: ['0', '1', '2'].map((qos) => [qos, qos]) })),
          h('div.half.low', checkField(values, 'retain', { label: 'Retain' }))),
        submit('Explain')),
      explanation.view(explanationView, empty('explain', 'Ask about a message', 'See each rule that would act on it, who would receive it, and who would not.'))),
    h('div.question',
      form({ class: 'card padded', 'aria-label': 'Find a topic' }, () => finding.ask('find', { text: values.text }),
        h('h2', 'Which topic is this about?'),
        textField(values, 'text', { label: 'A message or a phrase', required: true, placeholder: 'the press needs a repair' }),
        app.status && h('p.hint', `Matcher: ${app.status.matcher.text}.`),
        submit('Find')),
      finding.view(candidatesView, empty('topics', 'Find a topic by meaning', 'See which topics fit a text, and which it would join.'))),
  ];
  return { view };
}
