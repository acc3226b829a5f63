// The forward of a migration as it is being written: its programs beside real messages, its preview, and its making.
import { change, Refusal } from '../lib/api.js';
import { app } from '../lib/app.js';
import { h } from '../lib/dom.js';
import { linesField } from '../lib/fields.js';
import { button, loading, problem, prose } from '../lib/widgets.js';
import { changesSince, overtakenView } from '../rules/conflict.js';
import { previewView } from '../rules/preview.js';
import { DryRun } from './dryrun.js';
import { samplesView, skeletonOf } from './samples.js';

const TYPING_PAUSE = 300;

const PROGRAMS = [
  ['map', 'Map: old payload to new', '{celsius: (.t / 10)}'],
  ['unmap', 'Unmap: new payload back to old', '{t: (.celsius * 10 | round)}'],
];

export class ForwardForm {
  busy = false;
  failure = null; // the notice of an attempt that changed nothing
  #typing = 0;

  // values has map and unmap. names gives {from, to}, and request the change, as for a DryRun.
  // edited is called when the typing pauses.
  constructor({ values, names, request, edited }) {
    Object.assign(this, { values, names, edited });
    this.preview = new DryRun(request);
    this.probe = new DryRun(() => this.probeRequest());
  }

  get programs() {
    return { map: this.values.map?.trim() ?? '', unmap: this.values.unmap?.trim() ?? '' };
  }

  // A dry run shows messages only for programs that are new. If the change has none, this one has some that do the same.
  probeRequest() {
    const { from, to } = this.names();
    const { map, unmap } = this.programs;
    if (!from || (map && this.preview.request())) return null;
    return ['forward', { from, to: to || `new/${from}`, map: map ? `. | ${map}` : '.', unmap: map ? unmap : '.' }];
  }

  get trial() {
    const [first, second] = this.probe.request() ? [this.probe, this.preview] : [this.preview, this.probe];
    return first.lastGood?.preview.trials?.[0] ?? second.lastGood?.preview.trials?.[0];
  }

  // errorIn is the refusal of the form if it is about that part: map, unmap or names.
  errorIn(part) {
    const error = (this.preview.request() ? this.preview : this.probe).last?.error;
    return error && (error.match(/^(?:item \d+: )?(map|unmap)[: ]/)?.[1] ?? 'names') === part ? error : null;
  }

  async load() {
    if (this.#typing) return;
    await this.preview.load();
    // The probe keeps its last messages while the preview has none, as when a first program is half typed.
    if (this.probe.request() || this.preview.lastGood?.preview.trials || !this.names().from) await this.probe.load();
  }

  typed(pause = TYPING_PAUSE) {
    clearTimeout(this.#typing);
    this.failure = null;
    this.#typing = setTimeout(() => {
      this.#typing = 0;
      this.edited();
      app.refresh();
    }, pause);
    app.redraw();
  }

  // apply makes just the change that is previewed, and gives its reply to then.
  async apply(then) {
    const previewed = this.preview.current;
    if (this.busy || !previewed?.reply) return;
    Object.assign(this, { busy: true, failure: null });
    app.redraw();
    try {
      then(await change(previewed.command, { ...previewed.fields, revision: previewed.reply.revision }));
    } catch (error) {
      this.failure = await this.whyNot(error, previewed);
    }
    this.busy = false;
    app.refresh();
  }

  async whyNot(error, previewed) {
    if (!(error instanceof Refusal)) return problem(`${error.message}; see History for whether the change was made`);
    await this.preview.load(true).catch(() => {}); // the next poll reports an outage
    if (this.preview.last.reply?.revision === previewed.reply.revision) return problem(error.message);
    return overtakenView(await changesSince(previewed.reply.revision).catch(() => []));
  }

  programsView() {
    const { values, trial } = this;
    const skeleton = !this.programs.map && skeletonOf(trial);
    const start = () => {
      Object.assign(values, { map: skeleton, unmap: skeleton });
      this.typed(0);
      document.querySelector('[name=map]').focus();
    };
    const editor = ([name, label, placeholder]) => h('div.named',
      linesField(values, name, { label, placeholder, rows: 3, 'aria-invalid': Boolean(this.errorIn(name)) }),
      h('p.trouble', { role: 'status' }, this.errorIn(name) && prose(this.errorIn(name))));
    const stale = Boolean(this.errorIn('map') || this.errorIn('unmap') || this.errorIn('names'));
    return [
      h('div.pair', { oninput: () => this.typed() }, PROGRAMS.map(editor)),
      skeleton && h('p', button('Start from the fields of these messages', start, { class: 'link' })),
      h('div', { class: stale && 'outdated' }, samplesView(trial, { ...this.programs, ...this.names() })),
    ];
  }

  // previewView ends in the button that makes the change.
  previewView(verb, then, whenEmpty) {
    const { last, current } = this.preview;
    const content = () => {
      if (!this.preview.request()) return h('p.hint', whenEmpty);
      if (!last) return loading();
      if (last.error) return h('p.hint', `There is no preview, since this would be refused: ${prose(last.error)}`);
      return h('div', { class: !current && 'outdated' }, previewView({ preview: { ...last.reply.preview, trials: [] } }));
    };
    return [
      content(), this.failure,
      h('div.actions', button(verb, () => this.apply(then), { class: 'primary', 'aria-disabled': this.busy || !current?.reply })),
    ];
  }
}
