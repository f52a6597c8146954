// Long work, with a progress bar, a button to cancel it, and a place for its notes.

import type {CallOptions, Progress} from '../src/index.js';

import {byId, element} from './dom.js';
import {formatBytes} from './format.js';
import {Notes} from './notes.js';

function describe({what, unit, done, total}: Progress): string {
  const activity = what.charAt(0).toUpperCase() + what.slice(1);
  if (unit !== 'bytes') return total > 0 ? `${activity}: ${Math.floor(100 * done / total)}%` : activity;
  return `${activity}: ${formatBytes(done)}${total > 0 ? ` of ${formatBytes(total)}` : ''}`;
}

export class Job {
  readonly notes: Notes;
  readonly #box: HTMLElement;
  readonly #label = element('small', '');
  readonly #bar = element('progress', '');
  #running?: AbortController;

  /** The page has `NAME-progress` and `NAME-notes`. */
  constructor(name: string) {
    this.notes = new Notes(byId(`${name}-notes`));
    this.#box = byId(`${name}-progress`);
    const cancel = element('button', 'plain', 'Cancel');
    cancel.onclick = () => this.cancel();
    this.#box.append(this.#label, cancel, this.#bar);
  }

  cancel(): void { this.#running?.abort(); }

  /** Cancels the run before it. */
  async run(activity: string, work: (options: CallOptions) => Promise<void>): Promise<void> {
    this.cancel();
    const running = this.#running = new AbortController();
    this.notes.clear();
    this.#show({what: activity, done: 0, total: 0});
    this.#box.hidden = false;
    try {
      await work({
        signal: running.signal,
        onProgress: progress => this.#show(progress),
        onWarning: message => this.notes.warn(message),
      });
    } catch (error) {
      if (!running.signal.aborted) this.notes.fail(error);
    }
    if (this.#running === running) this.#box.hidden = true;
  }

  #show(progress: Progress): void {
    this.#label.textContent = describe(progress);
    this.#bar.ariaLabel = progress.what;
    if (progress.total > 0) {
      this.#bar.value = progress.done / progress.total;
    } else {
      this.#bar.removeAttribute('value');
    }
  }
}
