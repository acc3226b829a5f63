// The forms that make, edit and remove a rule.
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { choiceField, lines, linesField, textField } from '../lib/fields.js';
import { keepAsItIs, nameField, nameOf, namesField, namesOf } from '../lib/names.js';
import { patternFor } from '../lib/patterns.js';
import { proposeChange } from './change.js';
import { kinds } from './kinds.js';
import { editQuota } from './quota.js';
import { membersOf, weightsField, weightsOf } from './weights.js';

// Sent back as a push's secret, this keeps the one that it has.
const HIDDEN = '(hidden)';

// A field with no type holds one name, and one of the type lines holds several.
const holdsNames = (type) => !type || type === 'lines';

const headerLines = (headers = {}) => Object.entries(headers).map(([name, value]) => `${name}: ${value}`).join('\n');

// A line with no value gets a blank one, which the broker refuses. An empty one would be left out of the request.
const headersOf = (text) => Object.fromEntries(lines(text).filter((line) => line.trim()).map((line) => {
  const [name, ...value] = line.split(':');
  return [name, value.join(':') || ' '];
}));

// A Draft is a rule as the form holds it: all text, but for a split's members.
class Draft {
  constructor(rule) {
    this.kind = rule.kind;
    this.members = membersOf(rule.weights);
    this.values = { secret: rule.signed ? HIDDEN : '', direction: rule.direction ?? 'both', headers: headerLines(rule.headers) };
    for (const { name } of kinds.get(this.kind).fields) this.values[name] ??= [rule[name] ?? []].flat().join('\n');
    for (const { name, type } of this.fields) if (holdsNames(type)) keepAsItIs(this.values, name, type === 'lines');
    this.unfolded = this.fields.some((field) => field.more && rule[field.name]);
  }

  get fields() {
    return kinds.get(this.kind).fields.filter(({ applies }) => !applies || applies(this.values));
  }

  request() {
    return Object.fromEntries(this.fields.map(({ name, type }) => {
      const text = (this.values[name] ?? '').trim();
      if (type === 'weights') return [name, weightsOf(this.members)];
      if (type === 'lines') return [name, text && namesOf(this.values, name)];
      if (type === 'headers') return [name, text && headersOf(text)];
      if (!type) return [name, nameOf(this.values, name)];
      return [name, type === 'number' && text !== '' ? Number(text) : text];
    }));
  }

  control({ name, type, half, more, options, applies, ...props }, autofocus) {
    const control = () => {
      if (type === 'weights') return weightsField(this.members);
      if (!type) return nameField(this.values, name, { ...props, autofocus });
      if (type === 'lines') return namesField(this.values, name, props);
      if (type === 'program' || type === 'headers') return linesField(this.values, name, props);
      if (type === 'choice') return choiceField(this.values, name, { ...props, options: options(app.status) });
      return textField(this.values, name, { ...props, type, autofocus });
    };
    return h('div', { key: name, class: half && 'half' }, control());
  }

  view(focus = this.fields[0].name) {
    const grid = (fields) => h('div.fields', fields.map((field) => this.control(field, field.name === focus)));
    const more = this.fields.filter((field) => field.more);
    return [
      h('p', kinds.get(this.kind).about),
      grid(this.fields.filter((field) => !field.more)),
      more.length > 0 && h('details', { open: this.unfolded }, h('summary', 'More settings'), grid(more)),
    ];
  }
}

function kindChooser(draft) {
  const choose = (kind) => () => {
    draft.kind = kind;
    app.redraw();
  };
  return h('div.segments', { role: 'radiogroup', 'aria-label': 'Kind of rule' }, [...kinds.keys()].map((kind) =>
    h('label', h('input.unseen', { type: 'radio', name: 'kind', value: kind, checked: kind === draft.kind, onchange: choose(kind) }), kind)));
}

export function addRule(kind = 'forward') {
  const draft = new Draft({ kind });
  proposeChange({
    title: () => 'Add a rule', verb: () => 'Add the rule', done: 'The rule is in force.', undoable: true,
    form: () => [kindChooser(draft), draft.view()], request: () => [draft.kind, draft.request()],
  });
}

// rename takes names or MQTT filters, not patterns.
export function rename(from = '', to = '') {
  const draft = new Draft({ kind: 'forward', from: patternFor(from), to: patternFor(to) });
  proposeChange({
    title: () => 'Rename a topic', verb: () => 'Rename', done: 'Renamed. Both names work now.', undoable: true,
    form: () => draft.view(from ? 'to' : 'from'), request: () => ['forward', draft.request()],
  });
}

export function editRule(rule) {
  if (rule.kind === 'quota') return editQuota(rule);
  const draft = new Draft(rule);
  return proposeChange({
    title: () => `Edit ${rule.kind} ${rule.id}`, verb: () => 'Save', done: 'The change is in force.', undoable: true,
    mayDiscard: true, rule, reopen: editRule, form: () => draft.view(),
    request() {
      const fields = draft.request();
      // A push or split that replaces another keeps its backlog.
      if (rule.kind === 'push') return ['push', { ...fields, replaces: rule.id }];
      if (rule.kind === 'split' && fields.topic === rule.topic) return ['split', fields];
      return ['apply', { rules: [{ remove: { id: rule.id } }, { [rule.kind]: fields }] }];
    },
  });
}

export function removeRule(rule) {
  proposeChange({
    title: () => `Remove ${rule.kind} ${rule.id}`, verb: () => 'Remove', done: `Removed ${rule.id}.`,
    about: rule.kind === 'forward' && 'The two names become separate topics again, and retained values stay under the new one. Undo, in History, also takes them back.',
    danger: true, mayDiscard: true, undoable: true, rule, request: () => ['remove', { id: rule.id }],
  });
}
