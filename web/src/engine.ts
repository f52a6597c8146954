// A worker, seen from its caller: commands go in turn, and may be aborted.

import {QuernError} from './error.js';
import type {Command, Notice, Report} from './protocol.js';
import {warn} from './reporting.js';
import {makeStopToken, stop} from './stop.js';
import type {CallOptions} from './types.js';

export interface Extras {
  samples?: Float32Array;
  onNotice?: (notice: Notice) => void;
}

export class Engine {
  readonly #worker = new Worker(new URL('./worker.js', import.meta.url), {type: 'module', name: 'quern'});
  readonly #closed = new AbortController();
  // The commands that the worker has not finished, oldest first. Only the first has been sent.
  readonly #queue: {command: Command, hear: (report: Report) => void}[] = [];

  constructor() {
    this.#worker.onmessage = ({data: report}: MessageEvent<Report>) => {
      this.#queue[0]?.hear(report);
      if (report.event === 'failure' && report.isFatal) {
        this.close(new QuernError(report.code, report.message));
      } else if (report.event === 'result' || report.event === 'failure') {
        this.#queue.shift();
        if (this.#queue[0]) this.#worker.postMessage(this.#queue[0].command);
      }
    };
    this.#worker.onerror = event => {
      event.preventDefault();
      const unloaded = 'cannot start quern\'s worker: serve the package from the page\'s own origin, with ' +
          'the same COEP header as the page';
      this.close(
          event.message ? new QuernError('internal', `quern's worker stopped (${event.message}): reload`) :
                          new QuernError('network', unloaded));
    };
  }

  close(reason = new QuernError('cancelled', 'the model was closed: load it again')): void {
    this.#closed.abort(reason);
    this.#queue.length = 0;
    this.#worker.terminate();
  }

  /** After an abort the worker may still be busy, and later commands wait for it. */
  send<T>(command: Command, options: CallOptions, onNotice?: Extras['onNotice']): Promise<T> {
    const signal = AbortSignal.any([this.#closed.signal, ...options.signal ? [options.signal] : []]);
    const {promise, resolve, reject} = Promise.withResolvers<T>();
    let isOver = false;
    const fail = (error: unknown) => {
      isOver = true;
      reject(error);
    };
    const hear = (report: Report) => {
      if (isOver) return;
      try {
        switch (report.event) {
          case 'result': return resolve(report.value as T);
          case 'failure': return fail(new QuernError(report.code, report.message));
          case 'warning': return warn(options, report.message);
          case 'progress':
            return options.onProgress?.({what: report.what, done: report.done, total: report.total});
          default: return onNotice?.(report);
        }
      } catch (error) {
        fail(error);
      }
    };
    if (signal.aborted) return Promise.reject(signal.reason);
    if (this.#queue.length === 0) this.#worker.postMessage(command);
    this.#queue.push({command, hear});
    const abort = () => fail(signal.reason);
    signal.addEventListener('abort', abort);
    return promise.finally(() => signal.removeEventListener('abort', abort));
  }

  async call<T>(request: object, options: CallOptions, {samples, onNotice}: Extras = {}): Promise<T> {
    const token = makeStopToken();
    try {
      // A copy, since it may wait in the queue, and a caller's objects may be proxies, which cannot be
      // posted.
      const copy = JSON.parse(JSON.stringify(request));
      return await this.send<T>({command: 'call', request: copy, samples, stop: token}, options, onNotice);
    } finally {
      stop(token);
    }
  }

  /** Yields a call's tokens or segments, and returns its result. Leaving early stops the call. */
  async * stream<N, T>(request: object, options: CallOptions, samples?: Float32Array): AsyncGenerator<N, T> {
    const left = new AbortController();
    const signal = AbortSignal.any([left.signal, ...options.signal ? [options.signal] : []]);
    const waiting: Notice[] = [];
    let wake = () => {};
    let isOver = false;
    const onNotice = (notice: Notice) => {
      waiting.push(notice);
      wake();
    };
    const end = () => {
      isOver = true;
      wake();
    };
    const result = this.call<T>(request, {...options, signal}, {samples, onNotice});
    result.then(end, end);
    try {
      while (!isOver || waiting.length > 0) {
        if (waiting.length === 0) await new Promise<void>(resolve => wake = resolve);
        signal.throwIfAborted();
        if (waiting.length > 0) yield waiting.shift() as N;
      }
      signal.throwIfAborted();
      return await result;
    } finally {
      left.abort();
    }
  }
}
