// A migration whose forward is in force: its clients, its programs, and the two ways to end it.
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { searchFilter } from '../lib/fields.js';
import { count, plural } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { Query } from '../lib/query.js';
import { href, isInAddress, listOf, listParam, saveParams } from '../lib/route.js';
import { toast } from '../lib/toast.js';
import { arrow, button, empty, linkButton, loading, moment, name, notice } from '../lib/widgets.js';
import { showAside } from '../rules/aside.js';
import { proposeChange } from '../rules/change.js';
import { clientsView, progressBar, rulesOnOldName } from './clients.js';
import { ForwardForm } from './form.js';
import { step, stepper } from './steps.js';

const CLIENTS_SHOWN = 25;

const ENDINGS = new Map([
  ['finished', ['check', 'The migration is finished', 'The forward is gone. History can bring it back.']],
  ['undone', ['undo', 'The migration is undone', 'The old name is a topic of its own again, with its retained values.']],
]);

// undoAll takes changes back from the newest on, each with its own preview.
function undoAll([number, ...earlier], ended) {
  proposeChange({
    title: () => `Undo change ${number}`, verb: () => 'Undo', done: `Change ${number} is undone.`, mayDiscard: true,
    about: earlier.length > 0 ? `This takes back an edit of the migration. ${plural(earlier.length, 'more step')} will follow.` : 'This takes back the start of the migration.',
    request: () => ['undo', { change: number }],
    after: () => (earlier.length > 0 ? undoAll(earlier, ended) : ended()),
  });
}

// finish takes in words who is left on the old name.
function finish(rule, left, ended) {
  proposeChange({
    title: () => 'Finish the migration', verb: () => 'Finish', done: 'The forward is removed.', danger: Boolean(left), mayDiscard: true, undoable: true,
    about: ['This removes the forward. What is published on ', name(rule.from), ' will no longer reach ', name(rule.to), ', nor the other way.', left && ` That cuts off ${left}.`],
    request: () => ['remove', { id: rule.id }], after: ended,
  });
}

// programsForm edits the programs of the rule that latest gives. It starts from those that were typed, if any.
function programsForm(latest, typed, edited) {
  const before = latest();
  const form = new ForwardForm({
    values: { map: typed[0] ?? before.map, unmap: typed[1] ?? before.unmap }, names: latest, edited,
    request() {
      const { id, from, to, keep, moved, map = '', unmap = '' } = latest();
      const { programs } = form;
      if (programs.map === map.trim() && programs.unmap === unmap.trim()) return null;
      // A forward that is made again with no programs keeps those that it has.
      return programs.map || programs.unmap ? ['forward', { from, to, ...programs }] : ['apply', { rules: [{ remove: { id } }, { forward: { from, to, keep, moved } }] }];
    },
  });
  return form;
}

export function underWayScreen(params) {
  const present = new Query('rules', {}, () => ({ id: params.id, kind: 'forward' }));
  const query = new Query('migration', params, ({ id, search }) => ({ id, search, limit: CLIENTS_SHOWN }));
  let editing = null; // the form of the programs, while it is open
  let opened; // the rule as it was then

  async function load() {
    await present.load();
    if (!present.reply?.rules.length) return;
    query.refusal = null; // it had just been removed, and has come back
    await Promise.all([query.load(), editing?.load()]);
    if (params.programs && !editing && query.reply) toggleEditing();
  }

  // The address has the programs while their form is open, so that a look at another page does not lose them.
  function savePrograms() {
    params.programs = listParam(editing ? [editing.programs.map, editing.programs.unmap] : []);
    if (isInAddress(params)) saveParams(params);
  }

  const ended = (how) => () => saveParams(Object.assign(params, { ended: how }));

  function toggleEditing() {
    opened = query.reply.rule;
    editing = editing ? null : programsForm(() => query.reply.rule, listOf(params.programs), savePrograms);
    savePrograms();
    app.redraw();
    document.querySelector(editing ? '[name=map]' : '.programs .button')?.focus();
    app.refresh();
  }

  function saved(reply) {
    saveParams(Object.assign(params, { id: reply.id ?? reply.ids[0] }));
    toast('The new programs are in force.');
    toggleEditing();
  }

  const summary = (rule, { since }) => h('section.card.padded.summary',
    h('div.spread',
      h('h2', name(rule.from), arrow(), name(rule.to)),
      h('span.hint', since && ['Started ', moment(since), ' · '], `${plural(rule.messages, 'message')} · `, h('a', { href: href('rules', { id: rule.id }) }, `rule ${rule.id}`))),
    h('div.spread.programs',
      h('div.qualifiers', rule.map ? ['map', 'unmap'].map((field) => rule[field] && h('span', `${field} `, name(rule[field]))) : 'Payloads pass as they are.'),
      rule.owner === 'operator' && button(editing ? 'Stop editing' : 'Edit the programs', toggleEditing, { class: 'small', 'aria-expanded': Boolean(editing) })),
    rule.set_aside > 0 && notice('bad', 'A program has failed on some messages. Mend it, and then resend them: ',
      button(`${count(rule.set_aside)} set aside`, () => showAside(rule), { class: 'link' })),
    editing && (rule.map !== opened.map || rule.unmap !== opened.unmap) &&
      notice('warn', 'Somebody else has changed the programs since you opened this form. Theirs are shown above, and saving would replace them.'),
    editing && [editing.programsView(), editing.previewView('Save the programs', saved, 'Change a program to see a preview.')]);

  function ending(rule, { old, changes }, ruleCount) {
    const left = [old.count > 0 && plural(old.count, 'client'), ruleCount > 0 && plural(ruleCount, 'rule')].filter(Boolean).join(' and ');
    if (rule.owner !== 'operator') return h('p', 'This forward is set in the config file. To finish, take it out there and reload.');
    return [
      left
        ? h('p', `Finishing now would cut off ${left}.`)
        : notice('good', h('strong', 'Nobody uses the old name.'), ' A device that has not published since the start is not counted, so give the slowest one time to report.'),
      h('div.actions',
        button(left ? 'Finish anyway' : 'Finish the migration', () => finish(rule, left, ended('finished')), { class: !left && 'primary' }),
        changes.length > 0 && button([icon('undo'), 'Undo the migration'], () => undoAll(changes, ended('undone')))),
    ];
  }

  function gone() {
    const [shape, title, about] = ENDINGS.get(params.ended) ?? ['history', 'No such forward is in force', 'It has been finished, undone or replaced. History says which.'];
    return [
      params.ended === 'finished' && stepper(Infinity),
      h('section.card', empty(shape, title, about, h('div.actions',
        linkButton('See it in History', href('history', { search: `${params.id} (` })), linkButton('Start another', href('migrate'), { class: 'primary' })))),
    ];
  }

  function view() {
    if (present.reply?.rules.length === 0) return gone();
    if (!query.reply) return h('section.card', loading());
    const { rule, migration, rules, total } = query.reply;
    return [
      stepper(migration.old.count === 0 && migration.new.count > 0 ? 5 : 4),
      summary(rule, migration),
      step(4, 'Move the clients', 'Update them one at a time, at your own pace. Each goes on working under the name that it uses.',
        h('div.spread', { role: 'search' }, progressBar(migration), searchFilter(query, 'search', 'Search the clients')),
        clientsView(migration, rule), rulesOnOldName(rules, total)),
      step(5, 'Finish or undo', 'Finishing removes the forward, and leaves the new name. Undoing leaves the old one.', ending(rule, migration, total)),
    ];
  }
  return { view, load };
}
