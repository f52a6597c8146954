import type {SpeechModel} from '../src/index.js';

import {byId, element, onFilesChosen} from './dom.js';
import {formatTime} from './format.js';
import {Job} from './job.js';

export class SpeechView {
  readonly #job = new Job('speech');
  readonly #language = byId<HTMLSelectElement>('language');
  #model?: SpeechModel;
  /** One that came before any model. */
  #waiting?: File;

  constructor() { onFilesChosen(byId('recording'), ([file]) => this.transcribe(file!)); }

  setModel(model: SpeechModel|undefined): void {
    this.#job.cancel();
    this.#model = model;
    const names = new Intl.DisplayNames('en', {type: 'language'});
    const nameOf = (code: string) => /^[a-z]{2,3}$/.test(code) && names.of(code) || code;
    const options = (model?.languages ?? []).map(code => new Option(nameOf(code), code));
    this.#language.length = 1;
    this.#language.append(...options.sort((a, b) => a.text.localeCompare(b.text)));
    if (model && this.#waiting) this.transcribe(this.#waiting);
  }

  transcribe(file: File): void {
    const model = this.#model;
    this.#waiting = model ? undefined : file;
    if (!model) {
      this.#job.notes.clear();
      return this.#job.notes.warn(`To transcribe ${file.name}, pick a speech model such as Whisper tiny.`);
    }
    const [transcript, detail] = [byId('transcript'), byId('speech-detail')];
    void this.#job.run('decoding', async options => {
      transcript.replaceChildren();
      detail.textContent = '';
      const language = this.#language.value || undefined;
      const translate = byId<HTMLInputElement>('translate').checked;
      const start = performance.now();
      for await (const segment of model.transcribe(file, {...options, language, translate})) {
        const time = element('time', '', formatTime(segment.start));
        transcript.append(element('li', '', time, element('span', '', segment.text)));
      }
      const seconds = ((performance.now() - start) / 1000).toFixed(1);
      detail.textContent = transcript.hasChildNodes() ? `Transcribed ${file.name} in ${seconds} seconds.` :
                                                        `No speech was found in ${file.name}.`;
    });
  }
}
