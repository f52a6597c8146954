// The public types. Later versions may add members.

/** A hub name (`owner/name[:QUANT]`), a URL, a model's file, or its shards or its folder's files. */
export type ModelSource = string|URL|Blob|readonly File[];

export type Device = 'webgpu'|'cpu';

export interface Progress {
  /** For people to read, such as "downloading" or "reading the prompt". The words may change. */
  readonly what: string;
  /** Absent where only the ratio of `done` to `total` has a meaning. */
  readonly unit?: 'bytes';
  readonly done: number;
  /** 0 if unknown. */
  readonly total: number;
}

export interface CallOptions {
  /** The call fails at once with the signal's reason, and its work stops. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /** By default, warnings go to the console. */
  onWarning?: (message: string) => void;
}

export interface BackendOptions extends CallOptions {
  /**
   * "auto", the default, is WebGPU if there is a real GPU. A named device that cannot be used is an error.
   */
  device?: Device|'auto';
  /** By default an estimate of the physical cores, up to 8. More than one needs COOP and COEP. */
  threads?: number;
  /** Where the package's `wasm` folder is served, if a bundler has parted it from the scripts. */
  wasmUrl?: string|URL;
}

export interface Backend {
  readonly device: Device;
  readonly description: string;
  /** The WebAssembly module, such as "threads" or "single-simd128". */
  readonly build: string;
  readonly threads: number;
  /** Why this device and this build, in sentences. */
  readonly reason: string;
}

export interface LoadOptions extends BackendOptions {
  /** By default as trained, up to 8,192. */
  contextTokens?: number;
  /** Such as "q8_0": quantises the weights as they load. */
  type?: string;
  /** By default Hugging Face. */
  hubUrl?: string|URL;
  /** `false` neither reads nor writes the cache. */
  cache?: boolean;
}

export interface Message {
  readonly role: string;
  readonly content: string;
}

export interface GenerateOptions extends CallOptions {
  /** By default until the model ends its reply or the context is full. */
  maxTokens?: number;
  /** 0.8 by default; 0 always picks the likeliest token. */
  temperature?: number;
  /** 40 by default; 0 keeps all. */
  topK?: number;
  /** 0.95 by default; 0 keeps only the likeliest token. */
  topP?: number;
  /** 0.05 by default. */
  minP?: number;
  /** 1 by default, which is none. */
  repeatPenalty?: number;
  /** Random by default. */
  seed?: number;
  /** The reply ends before any of these. */
  stop?: readonly string[];
}

export interface Summary {
  /** The model ended its reply, a stop string came, `maxTokens` was reached, or the context is full. */
  readonly finish: 'end'|'stop'|'length'|'context';
  readonly promptTokens: number;
  /** Those of the prompt that an earlier call had already read. */
  readonly reusedTokens: number;
  readonly generatedTokens: number;
  readonly promptSeconds: number;
  readonly generationSeconds: number;
}

export interface Piece {
  /** What is now certain: whole characters, and often none. */
  readonly text: string;
  /** How many have been generated so far. */
  readonly tokens: number;
  /** Only on the last piece. */
  readonly summary?: Summary;
}

export interface BenchmarkOptions extends CallOptions {
  /** 512 by default; 0 for no such test. */
  promptTokens?: number;
  /** 128 by default; 0 for no such test. */
  generatedTokens?: number;
  /** 5 by default. */
  repetitions?: number;
}

/** Tokens per second, in each repetition. */
export interface Benchmark {
  readonly prompt: readonly number[];
  readonly generation: readonly number[];
}

export interface TranscribeOptions extends CallOptions {
  /** A code or an English name; by default detected. */
  language?: string;
  /** Write English, whatever is spoken. */
  translate?: boolean;
}

export interface Segment {
  /** In seconds from the start of the recording. */
  readonly start: number;
  readonly end: number;
  readonly text: string;
  /** A code such as "en"; empty if the model has no notion of it. */
  readonly language: string;
}

/** A model has a worker of its own, which takes its calls in turn. */
export interface ModelBase {
  readonly name: string;
  readonly architecture: string;
  readonly backend: Backend;
  /** Frees the model's memory, which nothing else does. Calls in progress fail. */
  close(): void;
}

export interface TextModel extends ModelBase {
  readonly task: 'text';
  readonly parameters: number;
  readonly weightBytes: number;
  readonly contextTokens: number;
  readonly hasChatTemplate: boolean;
  /** The next reply to a whole conversation. Leaving the loop early stops the work. */
  chat(messages: readonly Message[], options?: GenerateOptions): AsyncIterableIterator<Piece>;
  /** Continues a text, with no chat template. */
  complete(prompt: string, options?: GenerateOptions): AsyncIterableIterator<Piece>;
  benchmark(options?: BenchmarkOptions): Promise<Benchmark>;
}

export interface SpeechModel extends ModelBase {
  readonly task: 'speech';
  readonly languages: readonly string[];
  /** Takes a recording that the browser can decode, or mono samples at 16,000 Hz. */
  transcribe(audio: Blob|Float32Array, options?: TranscribeOptions): AsyncIterableIterator<Segment>;
}

export type Model = TextModel|SpeechModel;

export interface CheckOptions extends BackendOptions {
  /** Only this op's cases. */
  op?: string;
  /** Leaves out the cases for other weight formats. */
  formats?: readonly string[];
  /** Ask WebGPU for no more than every adapter has: its default limits, and no optional feature. */
  simpleTier?: boolean;
}

export interface Tally {
  readonly passed: number;
  readonly failed: number;
  readonly skipped: number;
}

export interface NamedTally extends Tally {
  readonly name: string;
}

export interface CheckReport extends Tally {
  readonly backend: Backend;
  readonly ops: readonly NamedTally[];
  readonly formats: readonly NamedTally[];
  readonly failures: ReadonlyArray<Readonly<Record<'op'|'case'|'reason', string>>>;
  readonly skips: ReadonlyArray<Readonly<{reason: string, count: number}>>;
}

export interface CacheEntry {
  /** The URL of the file or of the hub's repository. */
  readonly url: string;
  readonly bytes: number;
  readonly files: readonly string[];
}
