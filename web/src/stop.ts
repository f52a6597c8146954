// Stops a worker that is too busy to read its messages. It polls a flag in shared memory, or where pages may
// share none, a blob: URL that the caller revokes.

export type StopToken = Int32Array|string;

// A request is a round trip to another process.
const millisecondsBetweenRequests = 100;
let blobsAreRefused = false;

export function makeStopToken(): StopToken {
  return crossOriginIsolated ? new Int32Array(new SharedArrayBuffer(4)) : URL.createObjectURL(new Blob());
}

/** Also frees the token. */
export function stop(token: StopToken): void {
  if (typeof token === 'string') {
    URL.revokeObjectURL(token);
  } else {
    Atomics.store(token, 0, 1);
  }
}

function answers(url: string): boolean {
  try {
    const request = new XMLHttpRequest();
    request.open('GET', url, false);
    request.send();
    return request.status === 200;
  } catch {
    return false;
  }
}

// A Content-Security-Policy can refuse all blob: URLs, and that must not look like a stop.
function canRequestBlobs(): boolean {
  const url = URL.createObjectURL(new Blob());
  const allowed = answers(url);
  URL.revokeObjectURL(url);
  return allowed;
}

/** In the worker: gives a function that says whether to stop. */
export function watch(token: StopToken, warn: (message: string) => void): () => boolean {
  if (typeof token !== 'string') return () => Atomics.load(token, 0) !== 0;
  let nextRequest = performance.now() + millisecondsBetweenRequests;
  let stopped = false;
  return () => {
    if (stopped || blobsAreRefused || performance.now() < nextRequest) return stopped;
    nextRequest = performance.now() + millisecondsBetweenRequests;
    if (answers(token)) return false;
    stopped = canRequestBlobs();
    if (!stopped) {
      blobsAreRefused = true;
      warn(
          'an abort cannot stop the worker, since the Content-Security-Policy refuses blob: URLs: add blob: ' +
          'to connect-src, or send COOP and COEP');
    }
    return stopped;
  };
}
