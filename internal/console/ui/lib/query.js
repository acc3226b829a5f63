// A command that a page polls, with the filters and the place in the list that the user chose.
import { ask, Refusal } from './api.js';
import { app } from './app.js';
import { isInAddress, listOf, listParam, saveParams } from './route.js';

const TYPING_PAUSE = 250;

export const PAGE_SIZE = 50;

export class Query {
  reply = null;
  refusal = null;
  cursors; // of the pages after the first, up to the one that is shown
  #asked = 0;
  #typing = 0;

  // fieldsOf turns the filters into the command's fields.
  constructor(command, params, fieldsOf) {
    Object.assign(this, { command, params, fieldsOf, cursors: listOf(params.after) });
  }

  get filtered() {
    return Object.entries(this.fieldsOf(this.params)).some(([field, value]) => field !== 'limit' && (value ?? '') !== '');
  }

  // load does not repeat what was refused, since each refusal is a line in the broker's log.
  async load() {
    if (this.refusal || this.#typing) return;
    const turn = ++this.#asked;
    try {
      const reply = await ask(this.command, { ...this.fieldsOf(this.params), cursor: this.cursors.at(-1) });
      if (turn === this.#asked) this.reply = reply;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (turn === this.#asked) this.refusal = error.message;
    }
  }

  filter(changes, pause = 0) {
    Object.assign(this.params, changes);
    clearTimeout(this.#typing);
    this.#typing = setTimeout(() => {
      this.#typing = 0;
      this.turnTo([]);
    }, pause);
    app.redraw();
  }

  type(name, text) {
    this.filter({ [name]: text }, TYPING_PAUSE);
  }

  clear() {
    this.filter(Object.fromEntries(Object.keys(this.params).map((name) => [name, ''])));
  }

  turnTo(cursors) {
    Object.assign(this, { cursors, refusal: null });
    if (isInAddress(this.params)) saveParams(Object.assign(this.params, { after: listParam(cursors) }));
    return app.refresh();
  }
}
