// The benchmark and the conformance suite.

import {type Backend, check, type CheckReport, type NamedTally, type TextModel} from '../src/index.js';

import {byId, element, onSubmit} from './dom.js';
import {formatDevice, formatSpeed} from './format.js';
import {Job} from './job.js';
import {backendSettings} from './settings.js';

const mostFailuresShown = 20;

function tile(figure: string|number, label: string, className = ''): HTMLElement {
  return element('div', '', element('b', className, String(figure)), element('small', '', label));
}

function caption(subject: string, backend: Backend): HTMLElement {
  return element('p', 'quiet', `${subject} on ${formatDevice(backend)} (${backend.description}).`);
}

// Of an odd number.
function median(values: readonly number[]): number {
  return [...values].sort((a, b) => a - b)[values.length >> 1] ?? NaN;
}

function chip({name, passed, failed}: NamedTally): HTMLElement {
  if (failed > 0) return element('li', 'bad', `✗ ${name}`);
  return passed > 0 ? element('li', '', element('span', 'good', '✓ '), name) :
                      element('li', 'quiet', `${name}: skipped`);
}

export class MeasuresView {
  readonly #benchmarking = new Job('benchmark');
  readonly #checking = new Job('check');
  #model?: TextModel;

  constructor() {
    byId('run-benchmark').onclick = () => this.#benchmark();
    onSubmit(byId('check-form'), () => this.#check());
  }

  setModel(model: TextModel|undefined): void {
    this.#benchmarking.cancel();
    this.#benchmarking.notes.clear();
    this.#model = model;
  }

  #benchmark(): void {
    const model = this.#model;
    void this.#benchmarking.run('measuring', async options => {
      if (!model) return this.#benchmarking.notes.warn('Pick or drop a language model first.');
      byId('benchmark').replaceChildren();
      const promptTokens = Math.min(512, model.contextTokens);
      const generatedTokens = Math.min(64, model.contextTokens);
      const speeds = await model.benchmark({...options, promptTokens, generatedTokens, repetitions: 3});
      byId('benchmark')
          .append(
              tile(formatSpeed(median(speeds.prompt)), `tokens per second, reading ${promptTokens}`),
              tile(formatSpeed(median(speeds.generation)), `tokens per second, writing ${generatedTokens}`),
              caption(`Medians of three runs of ${model.name}`, model.backend));
    });
  }

  #check(): void {
    void this.#checking.run('starting', async options => {
      byId('check').replaceChildren();
      byId('check-ops').replaceChildren();
      const op = byId<HTMLInputElement>('op').value.trim() || undefined;
      this.#showReport(await check({...options, ...backendSettings(), op}));
    });
  }

  #showReport(report: CheckReport): void {
    const {notes} = this.#checking;
    byId('check').append(
        tile(report.passed, 'passed', report.passed > 0 ? 'good' : 'bad'),
        tile(report.failed, 'failed', report.failed > 0 ? 'bad' : ''), tile(report.skipped, 'skipped'),
        caption('Cases run', report.backend));
    byId('check-ops').append(...[...report.ops, ...report.formats].map(chip));
    for (const failure of report.failures.slice(0, mostFailuresShown)) {
      notes.error(`${failure.op}: ${failure.case}`, failure.reason);
    }
    const unshown = report.failures.length - mostFailuresShown;
    if (unshown > 0) notes.warn(`${unshown} more failures are not shown.`);
    for (const {count, reason} of report.skips) notes.warn(`Skipped ${count}: ${reason}`);
  }
}
