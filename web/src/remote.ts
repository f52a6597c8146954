// Gets a model's files from a server, through the cache if there is one.

import {type Entry, withEntry} from './cache.js';
import {Downloads, type RemoteFile} from './download.js';
import {messageOf, QuernError} from './error.js';
import {warn} from './reporting.js';
import type {LoadOptions} from './types.js';

// How long a server may delay a model that is in the cache.
const millisecondsToAnswer = 3000;

export type Blobs = Map<string, Blob>;

export interface Remote {
  name: string;
  /** The cache's key. */
  url: string;
  /** The paths that make the model, or a QuernError if some are not `available`. */
  choose(available: readonly string[], read: (path: string) => Promise<Blob>): Promise<string[]>;
  list(signal?: AbortSignal): Promise<RemoteFile[]>;
}

async function chooseCached(remote: Remote, entry: Entry): Promise<Blobs|undefined> {
  const cached = await entry.files();
  try {
    const paths = await remote.choose([...cached.keys()], async path => cached.get(path)!);
    return new Map(paths.map(path => [path, cached.get(path)!]));
  } catch (error) {
    if (error instanceof QuernError) return undefined;
    throw error;
  }
}

async function chooseListed(
    remote: Remote, listing: RemoteFile[], options: LoadOptions): Promise<RemoteFile[]> {
  const byPath = new Map(listing.map(file => [file.path, file]));
  const read = (path: string) => new Downloads([], {signal: options.signal}).blob(byPath.get(path)!);
  return (await remote.choose([...byPath.keys()], read)).map(path => byPath.get(path)!);
}

async function fetchThrough(entry: Entry, remote: Remote, options: LoadOptions): Promise<Blobs> {
  const cached = await chooseCached(remote, entry);
  const limits = [options.signal, cached && AbortSignal.timeout(millisecondsToAnswer)];
  try {
    const listing = await remote.list(AbortSignal.any(limits.filter(limit => limit !== undefined)));
    const wanted = await chooseListed(remote, listing, options);
    if (wanted.every(file => file.version)) return await entry.update(wanted, listing, options);
    throw new DOMException('its server shows this page neither ETag nor Last-Modified', 'NotSupportedError');
  } catch (error) {
    options.signal?.throwIfAborted();
    const isLate = error instanceof DOMException && error.name === 'TimeoutError';
    if (!cached || !(isLate || error instanceof QuernError)) throw error;
    const cause = isLate ? 'its server is slow to answer' : messageOf(error);
    warn(options, `using the cached copy of ${remote.name}, which may be out of date: ${cause}`);
    // Again, so that `remote` describes these files and not the newer ones.
    return (await chooseCached(remote, entry))!;
  }
}

export async function fetchRemote(remote: Remote, options: LoadOptions): Promise<Blobs> {
  if (options.cache !== false && /^https?:/.test(remote.url)) {
    try {
      return await withEntry(remote.url, options, entry => fetchThrough(entry, remote, options));
    } catch (error) {
      options.signal?.throwIfAborted();
      // Caching fails with these, and downloads never do.
      if (!(error instanceof DOMException)) throw error;
      const cause = error.name === 'QuotaExceededError' ?
          'this site\'s storage is full; remove a cached model, or free some disk space' :
          messageOf(error);
      warn(options, `${remote.name} cannot be cached, so each load downloads it: ${cause}`);
    }
  }
  const files = await chooseListed(remote, await remote.list(options.signal), options);
  const downloads = new Downloads(files, options);
  const blobs: Blobs = new Map();
  for (const file of files) blobs.set(file.path, await downloads.blob(file));
  return blobs;
}

export function requireAll(needed: readonly string[], available: readonly string[], place: string): void {
  const present = new Set(available);
  const absent = needed.filter(path => !present.has(path));
  if (absent.length === 0) return;
  const names = absent.slice(0, 8).join(', ') + (absent.length > 8 ? ` and ${absent.length - 8} more` : '');
  throw new QuernError('not_found', `${place} lacks ${names}: use a complete copy of the model`);
}
