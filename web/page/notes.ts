// Warnings and failures, in plain words.

import {element} from './dom.js';

// By a QuernError's code.
const headings: Record<string, string> = {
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
};

export class Notes {
  constructor(private readonly box: HTMLElement) {}

  clear(): void { this.box.replaceChildren(); }

  warn(message: string): void { this.box.append(element('p', 'warning', message)); }

  /** An abort is the user's own doing, and needs no note. */
  fail(error: unknown): void {
    const {name, code, message} = Object(error) as {name?: string, code?: string, message?: string};
    if (name === 'AbortError') return;
    const heading = headings[code ?? ''] ?? 'Something went wrong';
    this.error(heading, (message ?? String(error)).replace(/^out of memory: /, ''));
  }

  error(heading: string, message: string): void {
    const note = element('p', 'error', element('b', '', heading), message);
    note.role = 'alert';
    this.box.append(note);
  }
}
