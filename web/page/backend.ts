// Says which backend is in use or would be, and why.

import {type Backend, chooseBackend} from '../src/index.js';

import {byId, element} from './dom.js';
import {Notes} from './notes.js';
import {backendSettings} from './settings.js';

export class BackendView {
  readonly #notes = new Notes(byId('backend-notes'));
  #previewing?: AbortController;

  constructor() {
    byId('device').onchange = byId('threads').onchange = () => void this.#preview();
    void this.#preview();
  }

  show(backend: Backend): void {
    this.#clear();
    byId('backend').append(element('b', '', backend.description), element('p', 'quiet', backend.reason));
  }

  #clear(): void {
    this.#previewing?.abort();
    this.#notes.clear();
    byId('backend').replaceChildren();
  }

  async #preview(): Promise<void> {
    this.#clear();
    const {signal} = this.#previewing = new AbortController();
    const warnings: string[] = [];
    try {
      this.show(await chooseBackend({...backendSettings(), signal, onWarning: text => warnings.push(text)}));
      if (byId('loaded').hasChildNodes()) warnings.push('Load the model again to run it this way.');
      for (const warning of warnings) this.#notes.warn(warning);
    } catch (error) {
      this.#notes.fail(error);
    }
  }
}
