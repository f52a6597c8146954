// HTTP, with failures in plain words.

import {messageOf, QuernError} from './error.js';
import type {CallOptions} from './types.js';

export interface RemoteFile {
  path: string;
  url: string;
  /** Differs when the content does. Empty if the server gives no way to tell. */
  version: string;
  /** 0 if unknown. */
  bytes: number;
  /** The URL's content never changes and has exactly `bytes`, so a broken transfer can go on. */
  isPinned: boolean;
}

const millisecondsBetweenReports = 50;

// Without the query, which may hold a signature.
function shown(url: string): string { return url.replace(/[?#].*/, ''); }

export async function request(url: string, signal?: AbortSignal, headers?: HeadersInit): Promise<Response> {
  let response: Response;
  try {
    // The browser's own cache would hold a second copy.
    response = await fetch(url, {signal, headers, cache: 'no-store'});
  } catch (error) {
    signal?.throwIfAborted();
    throw new QuernError(
        'network',
        `cannot reach ${shown(url)} (${messageOf(error)}): check the network, and that the server allows ` +
            'this page by CORS');
  }
  if (response.ok) return response;
  void response.body?.cancel();
  const answer = `${shown(url)} answered HTTP ${response.status}`;
  if ([401, 403, 404, 410].includes(response.status)) {
    throw new QuernError('not_found', `${answer}: check the spelling, and that it is public`);
  }
  throw new QuernError('network', `${answer}: try again later`);
}

async function* transfer(file: RemoteFile, signal?: AbortSignal): AsyncGenerator<Uint8Array<ArrayBuffer>> {
  for (let position = 0;;) {
    const start = position;
    const response = await request(file.url, signal, start > 0 ? {Range: `bytes=${start}-`} : {});
    const reader = (response.body ?? new Blob().stream()).getReader();
    let cause = 'the server sent too little';
    try {
      if (start > 0 && response.status !== 206) throw new Error('the server cannot resume');
      for (let next; !(next = await reader.read()).done;) {
        position += next.value.length;
        if (file.isPinned && position > file.bytes) throw new Error('the server sent too much');
        yield next.value;
      }
      if (!file.isPinned || position === file.bytes) return;
    } catch (error) {
      signal?.throwIfAborted();
      cause = messageOf(error);
    } finally {
      reader.cancel().catch(() => {});
    }
    if (file.isPinned && position > start && position < file.bytes) continue;
    throw new QuernError(
        'network',
        `the download of ${file.path} broke after ${position.toLocaleString('en')} bytes (${cause}): check ` +
            'the network, and try again');
  }
}

/** Downloads files one after another, with one figure of progress for them all. */
export class Downloads {
  readonly #options: CallOptions;
  readonly #total: number;
  #done = 0;
  #nextReport = 0;

  constructor(files: readonly RemoteFile[], options: CallOptions) {
    this.#options = options;
    const isKnown = files.every(file => file.isPinned || file.bytes > 0);
    this.#total = isKnown ? files.reduce((sum, file) => sum + file.bytes, 0) : 0;
  }

  async * chunks(file: RemoteFile): AsyncGenerator<Uint8Array<ArrayBuffer>> {
    for await (const chunk of transfer(file, this.#options.signal)) {
      this.#done += chunk.length;
      if (performance.now() >= this.#nextReport) this.#report();
      yield chunk;
    }
    this.#report();
  }

  /** A browser may keep a large Blob on disk, which it never does with an ArrayBuffer. */
  async blob(file: RemoteFile): Promise<Blob> {
    const chunks = this.chunks(file);
    let failure: unknown;
    const stream = new ReadableStream({
      async pull(controller) {
        const next = await chunks.next().catch(error => {
          throw failure = error;
        });
        return next.done ? controller.close() : controller.enqueue(next.value);
      },
      cancel: async () => void await chunks.return(undefined),
    });
    return new Response(stream).blob().catch(() => {
      throw failure ??
          new QuernError('out_of_memory', `the browser has no room for ${file.path}: free some disk space`);
    });
  }

  #report(): void {
    this.#nextReport = performance.now() + millisecondsBetweenReports;
    // A compressed reply is longer than its Content-Length.
    const total = this.#done <= this.#total ? this.#total : 0;
    this.#options.onProgress?.({what: 'downloading', unit: 'bytes', done: this.#done, total});
  }
}
