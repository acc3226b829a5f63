// A dry run that follows a form as it is typed.
import { change, Refusal } from '../lib/api.js';

// After this long it is made again, since new messages and clients may have come.
const FRESH_FOR = 10_000;

export class DryRun {
  last = null; // {key, at, command, fields}, with reply or error
  lastGood = null; // the latest reply, which stays in view while a program is half typed
  #running = null;

  // request gives [command, fields], or null while there is nothing to try.
  constructor(request) {
    this.request = request;
  }

  // current is the outcome for just what the form holds now, if that is known.
  get current() {
    return this.last?.key === JSON.stringify(this.request()) ? this.last : null;
  }

  // load does not repeat what was refused, since each refusal is a line in the broker's log.
  async load(again = false) {
    while (this.#running) await this.#running.catch(() => {}); // whoever started it reports its failure
    const { current } = this;
    if (!this.request()) Object.assign(this, { last: null, lastGood: null });
    else if (again || !current || (current.reply && Date.now() - current.at > FRESH_FOR)) {
      await (this.#running = this.#run().finally(() => (this.#running = null)));
    }
  }

  async #run() {
    const request = this.request();
    const [command, fields] = request;
    const outcome = { key: JSON.stringify(request), at: Date.now(), command, fields };
    try {
      this.lastGood = outcome.reply = await change(command, { ...fields, dry_run: true });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      outcome.error = error.message;
    }
    this.last = outcome;
  }
}
