// One WebAssembly module in its worker: starting it, calling it, and answering what it asks of its host.

import {messageOf, QuernError} from './error.js';
import {mountPoint, type NamedBlob, type Start} from './protocol.js';

/** `bytes` is a range of the heap, good until the handler next awaits. Promises need `maySuspend`. */
export type Handler = (request: Record<string, unknown>, bytes: () => Uint8Array) => unknown;

interface Emscripten {
  wasmMemory: WebAssembly.Memory;
  WORKERFS: unknown;
  FS: {mkdir(path: string): void; mount(type: unknown, options: {blobs: NamedBlob[]}, path: string): void;};
}

// Pointers and sizes are doubles, in wasm32 and memory64 alike.
interface Exports {
  quern_allocate(size: number): number;
  quern_release(pointer: number): void;
  quern_call(request: number, length: number, samples: number, sampleCount: number): unknown;
}

interface Jspi {
  Suspending: new(target: Function) => Function;
  promising<F extends Function>(target: F): F;
}

const jspi = WebAssembly as unknown as Jspi;
export const hasJspi = 'Suspending' in WebAssembly;

function missing(url: string, cause: string): QuernError {
  return new QuernError(
      'network', `cannot load ${url}: ${cause}; serve the package's wasm folder there, or set wasmUrl`);
}

async function compile(url: string): Promise<WebAssembly.Module> {
  const response = await fetch(url).catch(error => {
    throw missing(url, messageOf(error));
  });
  if (!response.ok) throw missing(url, `the server answered HTTP ${response.status}`);
  try {
    // Only a streamed module's machine code is kept between visits.
    const mayStream = response.headers.get('Content-Type') === 'application/wasm';
    return await (
        mayStream ? WebAssembly.compileStreaming(response) :
                    WebAssembly.compile(await response.arrayBuffer()));
  } catch (error) {
    if (!(error instanceof WebAssembly.CompileError)) throw missing(url, messageOf(error));
    throw new QuernError(
        'unsupported',
        `this browser cannot compile ${url}: ${messageOf(error)}; check the file, or use a newer browser`);
  }
}

export class Module {
  #emscripten!: Emscripten;
  #exports!: Exports;
  #handler: Handler = () => true;
  #reply = new Uint8Array();

  static async start({url, threads, usesGpu, files}: Start): Promise<Module> {
    const module = new Module();
    const compiled = await compile(`${url}.wasm`);
    const script = await import(/* webpackIgnore: true */ /* @vite-ignore */ `${url}.js`).catch(error => {
      throw missing(`${url}.js`, messageOf(error));
    });
    const emscripten = await new Promise<Emscripten>((resolve, reject) => {
      const instantiateWasm = (imports: WebAssembly.Imports, done: Function) => {
        module.#instantiate(compiled, imports, usesGpu)
            .then(instance => done(instance, compiled))
            .catch(reject);
      };
      script.default({threads, instantiateWasm, onAbort: reject}).then(resolve, reject);
    });
    emscripten.FS.mkdir(mountPoint);
    emscripten.FS.mount(emscripten.WORKERFS, {blobs: files}, mountPoint);
    module.#emscripten = emscripten;
    return module;
  }

  /** The outcome reaches `handler` as its last request. */
  async call(request: object, samples: Float32Array|undefined, handler: Handler): Promise<void> {
    const text = new TextEncoder().encode(JSON.stringify(request));
    this.#handler = handler;
    // One block for both, with the samples first, since they must be aligned.
    const sampleBytes = samples?.byteLength ?? 0;
    const block = this.#exports.quern_allocate(sampleBytes + text.length);
    if (block === 0) {
      const what = samples ? 'recording' : 'text';
      throw new QuernError('out_of_memory', `there is no memory for the ${what}: use a shorter one`);
    }
    if (samples) new Float32Array(this.#emscripten.wasmMemory.buffer, block, samples.length).set(samples);
    this.#view(block + sampleBytes, text.length).set(text);
    await this.#exports.quern_call(block + sampleBytes, text.length, block, samples?.length ?? 0);
    // Not after a trap, when entering the module again could hide the first error.
    this.#exports.quern_release(block);
  }

  // Only WebGPU needs JSPI, so the CPU runs the same way in every browser.
  async #instantiate(compiled: WebAssembly.Module, imports: WebAssembly.Imports, maySuspend: boolean):
      Promise<WebAssembly.Instance> {
    const ask = this.#answer.bind(this);
    Object.assign(imports['env']!, {
      quern_host: maySuspend ? new jspi.Suspending(ask) : ask,
      quern_host_reply: (target: number) => this.#view(target, this.#reply.length).set(this.#reply),
    });
    const instance = await WebAssembly.instantiate(compiled, imports);
    const exports = instance.exports as unknown as Exports;
    this.#exports = maySuspend ? {...exports, quern_call: jspi.promising(exports.quern_call)} : exports;
    return instance;
  }

  // No exception may pass into the module.
  #answer(request: number, length: number, bytes: number, count: number): number|Promise<number> {
    const keep = (reply: unknown) => {
      this.#reply = new TextEncoder().encode(JSON.stringify(reply ?? null));
      return this.#reply.length;
    };
    const keepError = (error: unknown) => keep({error: messageOf(error)});
    try {
      // TextDecoder refuses shared memory.
      const text = new TextDecoder().decode(this.#view(request, length).slice());
      const reply = this.#handler(JSON.parse(text), () => this.#view(bytes, count));
      return reply instanceof Promise ? reply.then(keep).catch(keepError) : keep(reply);
    } catch (error) {
      return keepError(error);
    }
  }

  // Never kept, since the memory grows.
  #view(start: number, length: number): Uint8Array {
    return new Uint8Array(this.#emscripten.wasmMemory.buffer, start, length);
  }
}
