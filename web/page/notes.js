// Warnings and failures, in plain words.

import {element} from './dom.js';

/**
 * By a QuernError's code, or the server's.
 * @type {Record<string, string>}
 */
const headings = {
  invalid_argument: 'That cannot be done',
  not_found: 'Not found',
  bad_file: 'This file cannot be used',
  unsupported: 'Not supported',
  out_of_memory: 'Out of memory',
  context_full: 'The conversation is too long',
  io: 'A file could not be read',
  network: 'The download failed',
  device: 'WebGPU cannot be used',
  cancelled: 'Stopped',
  queue_full: 'The server is busy',
  device_lost: 'The model is out of service',
};

export class Notes {
  #box;

  /** @param {HTMLElement} box */
  constructor(box) { this.#box = box; }

  clear() { this.#box.replaceChildren(); }

  /** @param {string} message */
  warn(message) { this.#box.append(element('p', 'warning', message)); }

  /**
   * An abort is the user's own doing, and needs no note.
   * @param {unknown} error
   */
  fail(error) {
    const {name, code, message} = /** @type {Partial<Record<string, string>>} */ (Object(error));
    if (name === 'AbortError') return;
    const heading = headings[code ?? ''] ?? 'Something went wrong';
    this.error(heading, (message ?? String(error)).replace(/^out of memory: /, ''));
  }

  /**
   * @param {string} heading
   * @param {string} message
   */
  error(heading, message) {
    const note = element('p', 'error', element('b', '', heading), message);
    note.role = 'alert';
    this.#box.append(note);
  }
}
