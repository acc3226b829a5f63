// The dialog through which every change goes: an optional form, a dry run, and then the change.
import { change, Refusal } from '../lib/api.js';
import { app } from '../lib/app.js';
import { closeDialog, focusInDialog, isShown, openDialog } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { checkField, form } from '../lib/fields.js';
import { toast } from '../lib/toast.js';
import { button, loading, problem } from '../lib/widgets.js';
import { Conflict } from './conflict.js';
import { previewView } from './preview.js';

// A plan has title(), request() giving [command, fields], verb() for the final button, and done,
// the text for success. It can have form(), about, danger, mayDiscard, undoable, after(reply), and the
// rule and reopen(rule) of a Conflict.
export function proposeChange(plan) {
  const dialog = new ChangeDialog(plan);
  openDialog(dialog);
  if (!plan.form) dialog.preview();
}

export function proposeUndo(number, about) {
  proposeChange({
    title: () => `Undo change ${number}`, about, verb: () => 'Undo', done: `Change ${number} is undone.`,
    mayDiscard: true, request: () => ['undo', { change: number }],
  });
}

class ChangeDialog {
  options = { discard: false };
  previewed = null; // {command, fields, reply}: only this very request can be applied
  error = null;
  overtaken = null; // the revision of a preview that was out of date when it was confirmed
  busy = false;

  constructor(plan) {
    this.plan = plan;
    this.title = plan.title;
    this.conflict = new Conflict(plan);
  }

  get editing() {
    return this.plan.form && !this.previewed;
  }

  async run(work) {
    if (this.busy) return;
    Object.assign(this, { busy: true, error: null, overtaken: null });
    app.redraw();
    try {
      await work();
    } catch (error) {
      this.error = error.message;
    }
    this.busy = false;
    app.redraw();
  }

  async dryRun() {
    const [command, fields] = this.plan.request();
    if (this.options.discard) fields.discard = true;
    try {
      const reply = await change(command, { ...fields, dry_run: true });
      await this.conflict.load(fields, reply);
      this.previewed = { command, fields, reply };
    } catch (error) {
      this.previewed = null;
      if (error instanceof Refusal) await this.conflict.load(fields, null);
      throw error;
    }
  }

  async preview() {
    const wasEditing = this.editing;
    await this.run(() => this.dryRun());
    // Not the final button: a second Enter must not apply what nobody has read.
    if (wasEditing && this.previewed && isShown(this)) focusInDialog('.body');
  }

  apply() {
    return this.run(async () => {
      const { command, fields, reply: { revision, preview } } = this.previewed;
      // Messages that have come since the preview are not deleted.
      const confirmed = fields.discard && { discard: preview.discard ?? 0 };
      try {
        await this.finish(await change(command, { ...fields, ...confirmed, revision }));
      } catch (error) {
        if (!(error instanceof Refusal)) throw new Error(`${error.message}; see History for whether the change was made`);
        await this.dryRun();
        if (this.previewed.reply.revision === revision) throw error;
        this.overtaken = revision;
      }
    });
  }

  async finish(reply) {
    if (isShown(this)) closeDialog();
    const undoable = reply.change && this.plan.undoable;
    const backlogKept = reply.note?.includes('nothing was deleted');
    toast(backlogKept ? reply.note : this.plan.done, undoable && button('Undo', () => proposeUndo(reply.change), { class: 'small' }));
    this.plan.after?.(reply);
    await app.refresh();
  }

  back() {
    Object.assign(this, { previewed: null, error: null, overtaken: null, options: { discard: false } });
    app.redraw();
    focusInDialog('[autofocus]');
  }

  discardChoice() {
    const asked = [this.error, ...(this.previewed?.reply.preview.warnings ?? [])].some((text) => text?.includes('discard'));
    if (!this.plan.mayDiscard || !(asked || this.options.discard)) return null;
    return checkField(this.options, 'discard', {
      label: 'Discard the messages that are still waiting. They cannot be brought back.',
      onclick: (event) => this.busy && event.preventDefault(),
      onchange: () => this.preview(),
    });
  }

  view() {
    const { plan, editing, previewed } = this;
    const refused = Boolean(this.error && !previewed);
    const conflict = (refused || previewed) && this.conflict.view({ overtaken: this.overtaken, refused, run: (work) => this.run(work) });
    const body = editing ? [conflict, plan.form()] : [
      plan.about && h('p', plan.about),
      conflict,
      previewed ? previewView(previewed.reply) : this.busy && loading(),
    ];
    // It is outside the body, which scrolls, since the change is refused without it.
    const discardChoice = !editing && this.discardChoice();
    const ready = !this.busy && Boolean(editing || (previewed && !this.conflict.blocks));
    return form({ 'aria-busy': this.busy }, () => ready && (editing ? this.preview() : this.apply()),
      h('div.body', { key: editing ? 'form' : 'preview', tabindex: -1, autofocus: !editing }, body),
      this.error && h('div.failure', problem(this.error)),
      discardChoice && h('div.consent', { key: 'consent' }, discardChoice),
      h('footer',
        plan.form && previewed ? button('Back', () => this.back()) : button('Cancel', closeDialog),
        h('button.button', { type: 'submit', class: plan.danger && !editing ? 'danger' : 'primary', 'aria-disabled': !ready },
          editing ? 'Preview' : plan.verb())));
  }
}
