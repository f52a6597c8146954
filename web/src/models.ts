// What callers hold of a loaded model.

import {decodeAudio} from './audio.js';
import type {Engine} from './engine.js';
import {requireFinite, requireWhole} from './numbers.js';
import type * as api from './types.js';

/** The result of the module's "load". */
export interface ModelFacts {
  task: api.Model['task'];
  architecture: string;
  threads: number;
  parameters: number;
  weightBytes: number;
  contextTokens: number;
  hasChatTemplate: boolean;
  languages: string[];
}

async function*
    generate(engine: Engine, input: object, options: api.GenerateOptions): AsyncGenerator<api.Piece> {
  // The defaults are the command line's.
  const {maxTokens, temperature = 0.8, topK = 40, topP = 0.95, minP = 0.05, repeatPenalty = 1} = options;
  const seed = options.seed ?? Math.floor(Math.random() * 2 ** 31);
  const numbers = {maxTokens, temperature, topK, topP, minP, repeatPenalty, seed};
  requireWhole({maxTokens}, 1);
  requireWhole({topK}, 0);
  requireWhole({seed}, 0, Number.MAX_SAFE_INTEGER);
  requireFinite(numbers);
  const request = {op: 'generate', ...input, ...numbers, stop: options.stop};
  const stream = engine.stream<{text: string}, api.Summary>(request, options);
  try {
    for (let tokens = 1;; ++tokens) {
      const next = await stream.next();
      if (next.done) return yield {text: '', tokens: next.value.generatedTokens, summary: next.value};
      yield {text: next.value.text, tokens};
    }
  } finally {
    await stream.return(undefined as never);
  }
}

async function benchmark(engine: Engine, options: api.BenchmarkOptions): Promise<api.Benchmark> {
  const {promptTokens = 512, generatedTokens = 128, repetitions = 5} = options;
  requireWhole({promptTokens, generatedTokens}, 0);
  requireWhole({repetitions}, 1);
  return engine.call({op: 'bench', prompt: promptTokens, generation: generatedTokens, repetitions}, options);
}

// The browser cannot stop decoding, but the caller need not wait for it.
function unlessAborted<T>(start: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  signal?.throwIfAborted();
  const {promise, resolve, reject} = Promise.withResolvers<T>();
  const abort = () => reject(signal?.reason);
  signal?.addEventListener('abort', abort);
  start().then(resolve, reject);
  return promise.finally(() => signal?.removeEventListener('abort', abort));
}

async function*
    transcribe(engine: Engine, audio: Blob|Float32Array, options: api.TranscribeOptions):
        AsyncGenerator<api.Segment> {
  const samples =
      audio instanceof Float32Array ? audio : await unlessAborted(() => decodeAudio(audio), options.signal);
  const request = {op: 'transcribe', language: options.language, translate: options.translate};
  const segments = engine.stream<api.Segment, null>(request, options, samples);
  for await (const {start, end, text, language} of segments) yield {start, end, text, language};
}

export function wrapModel(engine: Engine, name: string, backend: api.Backend, facts: ModelFacts): api.Model {
  const base = {name, architecture: facts.architecture, backend, close: () => engine.close()};
  if (facts.task === 'speech') {
    return {
      ...base,
      task: 'speech',
      languages: facts.languages,
      transcribe: (audio, options = {}) => transcribe(engine, audio, options),
    };
  }
  return {
    ...base,
    task: 'text',
    parameters: facts.parameters,
    weightBytes: facts.weightBytes,
    contextTokens: facts.contextTokens,
    hasChatTemplate: facts.hasChatTemplate,
    chat: (messages, options = {}) => generate(engine, {messages}, options),
    complete: (prompt, options = {}) => generate(engine, {prompt}, options),
    benchmark: (options = {}) => benchmark(engine, options),
  };
}
