// The first three steps of a migration: the names, the payloads and the preview.
import { h } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { keepAsItIs, nameField, nameOf } from '../lib/names.js';
import { Query } from '../lib/query.js';
import { href, isInAddress, saveParams } from '../lib/route.js';
import { toast } from '../lib/toast.js';
import { arrow, linkButton, name, prose } from '../lib/widgets.js';
import { ForwardForm } from './form.js';
import { OldName } from './oldname.js';
import { step, stepper } from './steps.js';

const UNDER_WAY_SHOWN = 4;

function underWay({ rules, total }) {
  const row = (rule) => h('li', { key: rule.id },
    h('span', name(rule.from), arrow(), name(rule.to)),
    h('span.actions',
      h('span.state', { class: rule.old_name_count ? 'warn' : 'good' }, `${count(rule.old_name_count)} on the old name`),
      linkButton('Open', href('migrate', { id: rule.id }), { class: 'small', 'aria-label': `Open the migration ${rule.id}` })));
  return rules.length > 0 && h('section.card.padded.under-way', h('h2', 'Under way'), h('ul.rows', rules.map(row)),
    total > rules.length && h('a', { href: href('rules', { kind: 'forward' }) }, `All ${count(total)} forwards`));
}

export function startScreen(params) {
  const values = { from: params.from, to: params.to, map: params.map, unmap: params.unmap };
  ['from', 'to'].forEach((field) => keepAsItIs(values, field));
  const names = () => ({ from: nameOf(values, 'from'), to: nameOf(values, 'to') });
  const named = () => Boolean(names().from && names().to);
  const form = new ForwardForm({
    values, names,
    request: () => (named() ? ['forward', { ...names(), ...form.programs }] : null),
    edited: () => isInAddress(params) && saveParams({ ...names(), ...form.programs }),
  });
  const oldName = new OldName(() => names().from);
  const forwards = new Query('rules', {}, () => ({ kind: 'forward', limit: UNDER_WAY_SHOWN }));

  function choose(pattern) {
    values.from = pattern;
    keepAsItIs(values, 'from');
    form.typed(0);
    document.querySelector('[name=to]').focus();
  }

  function started({ id }) {
    location.assign(href('migrate', { id }));
    toast('The migration has started. Both names work now.');
  }

  function view() {
    const error = form.errorIn('names');
    return [
      stepper(!named() || error ? 1 : form.preview.last?.reply ? 3 : 2),
      forwards.reply && !params.from && underWay(forwards.reply),
      step(1, 'Choose the names', 'The two become one topic, so no device has to change or reconnect today.',
        h('div.pair', { oninput: () => form.typed() },
          nameField(values, 'from', { label: 'Old name', placeholder: 'factory/+/temp', hint: 'A topic, or a filter with +, # and {name}.' }),
          nameField(values, 'to', { label: 'New name', placeholder: 'plant/+/climate', hint: 'Each +, # and {name} repeats what the old name matched.' })),
        error && h('p.trouble', { role: 'status' }, prose(error)),
        oldName.view(choose)),
      step(2, 'Reshape the payloads', 'Optional. Two jq programs give each name a shape of its own. They are tried as you type.', form.programsView()),
      step(3, 'Preview and start', 'What would be touched. You can undo it afterwards.',
        form.previewView('Start the migration', started, 'The preview appears once both names are given.')),
    ];
  }
  return { view, load: () => Promise.all([form.load(), oldName.load(), forwards.load()]) };
}
