// What others have changed while a dialog was open, and whether its change would overwrite that.
import { ask } from '../lib/api.js';
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { checkField } from '../lib/fields.js';
import { count } from '../lib/format.js';
import { button, moment, name, notice, prose } from '../lib/widgets.js';
import { differenceView } from './difference.js';

const ASKED_FOR = 1000;
const SHOWN = 5;

const idOf = (text) => text.split(' ', 1)[0];
const idsOf = (texts = []) => texts.map(idOf);

// changesSince lists those after a revision, oldest first.
export const changesSince = async (revision) => (await ask('history', { limit: ASKED_FOR })).history.filter((entry) => entry.change > revision).reverse();

export const overtakenView = (changes) => notice('warn', h('div.stack',
  h('p', h('strong', 'Nothing was changed.'), ' Somebody else made a change after your preview. This is a new one: read it, and confirm again.'),
  changesView(changes)));

export class Conflict {
  later = []; // the changes since the dialog's content was read, oldest first
  colliding = []; // those of them that this change would overwrite
  values = { overwrite: false };

  // plan.rule is the rule that the dialog is about, if any, and plan.reopen(rule) starts again with another.
  constructor(plan) {
    this.plan = plan;
    this.since = plan.rule?.revision ?? app.revision;
  }

  get blocks() {
    return this.colliding.length > 0 && !this.values.overwrite;
  }

  // load follows each dry run. The reply is null if that was refused.
  async load(fields, reply) {
    const isCurrent = this.since === null || reply?.revision === this.since;
    this.later = isCurrent ? [] : await changesSince(this.since);
    const own = this.plan.rule?.id;
    const replaced = (reply?.preview.removed ?? []).map((rule) => rule.id).filter((id) => id !== own);
    const collides = (entry) => idsOf(entry.removed).includes(own) || idsOf(entry.added).some((id) => replaced.includes(id))
      || entry.edits?.some((edit) => [fields.topic, fields.user].includes(edit.of) && !entry.added);
    const colliding = this.later.filter(collides);
    // Consent covers only what has been shown.
    if (colliding.length !== this.colliding.length) this.values.overwrite = false;
    this.colliding = colliding;
  }

  // successor is the ID of the rule that stands where the dialog's did, if that can be told.
  get successor() {
    return this.later.reduce((id, entry) => {
      if (!idsOf(entry.removed).includes(id)) return id;
      return entry.added?.length === 1 ? idOf(entry.added[0]) : null;
    }, this.plan.rule?.id);
  }

  async reopen() {
    const { rules } = await ask('rules', { id: this.successor });
    if (!rules.length) throw new Error('that rule has been removed too');
    this.plan.reopen(rules[0]);
  }

  // view takes the revision of the preview that was overtaken, if one was. run does some work for the dialog.
  view({ overtaken, refused, run }) {
    if (this.colliding.length > 0) {
      const mayReopen = this.plan.reopen && this.successor;
      return notice('warn', h('div.stack',
        h('p', h('strong', 'Somebody else has changed this since you opened it.'), ' Nothing of yours has been saved.'),
        changesView(this.colliding),
        mayReopen && h('div', button('Start again from their version', () => run(() => this.reopen()), { class: 'small' })),
        refused ? !mayReopen && h('p', 'Close this, and look at the rules as they are now.')
          : checkField(this.values, 'overwrite', { label: 'Replace their change with mine' })));
    }
    if (overtaken !== null) return overtakenView(this.later.filter((entry) => entry.change > overtaken));
    return refused && this.later.length > 0 && notice('warn', h('div.stack',
      h('p', h('strong', 'Somebody else made a change'), ' while this was open. If that is why yours is refused, change yours to fit.'),
      changesView(this.later)));
  }
}

function changesView(entries) {
  const entryView = (entry) => h('li', { key: entry.change },
    h('div.hint', `Change ${entry.change} by `, name(entry.who), ', ', moment(entry.time)), prose(entry.summary), differenceView(entry));
  return h('ul.stack', entries.length > SHOWN && h('li.hint', `${count(entries.length - SHOWN)} earlier ones are in History.`), entries.slice(-SHOWN).map(entryView));
}
