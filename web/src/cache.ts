// Downloads, kept in the origin private file system. Every later release must read this format, which
// docs/browser.md describes.

import {Downloads, type RemoteFile} from './download.js';
import {messageOf, QuernError} from './error.js';
import type {CacheEntry, CallOptions} from './types.js';

const formatVersion = 1;
const indexName = 'index.json';

interface StoredFile {
  path: string;
  version: string;
  bytes: number;
  /** In the entry's folder. Never used twice, so that an update cannot harm the files in the index. */
  stored: string;
}

interface Index {
  format: typeof formatVersion;
  url: string;
  files: StoredFile[];
}

const hasName = (error: unknown, name: string) => error instanceof DOMException && error.name === name;
const lockOf = (entryName: string) => `quern/${formatVersion}/${entryName}`;

async function ifPresent<T>(work: Promise<T>): Promise<T|undefined> {
  try {
    return await work;
  } catch (error) {
    if (hasName(error, 'NotFoundError')) return undefined;
    throw error;
  }
}

function isSupported(): boolean {
  return 'locks' in navigator && !!navigator.storage?.getDirectory &&
      !!globalThis.FileSystemFileHandle?.prototype.createWritable;
}

async function openRoot(): Promise<FileSystemDirectoryHandle> {
  if (!isSupported()) {
    const cause = isSecureContext ? 'this browser cannot write to OPFS' : 'OPFS needs HTTPS or localhost';
    throw new DOMException(cause, 'NotSupportedError');
  }
  const quern = await (await navigator.storage.getDirectory()).getDirectoryHandle('quern', {create: true});
  return quern.getDirectoryHandle(String(formatVersion), {create: true});
}

async function entryNameOf(url: string): Promise<string> {
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(url));
  return Array.from(new Uint8Array(digest), byte => byte.toString(16).padStart(2, '0')).join('');
}

async function namesIn(folder: FileSystemDirectoryHandle): Promise<string[]> {
  const names = [];
  for await (const name of folder.keys()) names.push(name);
  return names;
}

function readFile(folder: FileSystemDirectoryHandle, name: string): Promise<File|undefined> {
  return ifPresent(folder.getFileHandle(name).then(handle => handle.getFile()));
}

// The browser shows none of the content until all of it is written.
async function writeFile(
    folder: FileSystemDirectoryHandle, name: string,
    chunks: AsyncIterable<BufferSource>|string[]): Promise<File> {
  const handle = await folder.getFileHandle(name, {create: true});
  const writable = await handle.createWritable();
  try {
    for await (const chunk of chunks) await writable.write(chunk);
    await writable.close();
  } catch (error) {
    await writable.abort().catch(() => {});
    throw error;
  }
  return handle.getFile();
}

function isStoredFile(file: Partial<StoredFile>|null): boolean {
  return typeof file?.path === 'string' && typeof file.version === 'string' &&
      typeof file.bytes === 'number' && typeof file.stored === 'string' && /^[\w-]+$/.test(file.stored);
}

// One that is damaged counts as none.
async function readIndex(folder: FileSystemDirectoryHandle): Promise<Index|undefined> {
  const text = await (await readFile(folder, indexName))?.text();
  try {
    const index = JSON.parse(text ?? '');
    const isValid =
        index.format === formatVersion && typeof index.url === 'string' && index.files.every(isStoredFile);
    return isValid ? index : undefined;
  } catch {
    return undefined;
  }
}

// Removes what an entry's index does not name. The caller holds its lock.
async function tidy(root: FileSystemDirectoryHandle, entryName: string): Promise<void> {
  const folder = await ifPresent(root.getDirectoryHandle(entryName));
  if (!folder) return;
  const index = await readIndex(folder);
  if (!index) return root.removeEntry(entryName, {recursive: true});
  const kept = new Set([indexName, ...index.files.map(file => file.stored)]);
  for (const name of await namesIn(folder)) {
    if (!kept.has(name)) await folder.removeEntry(name, {recursive: true});
  }
}

// What cannot be removed now is tried again next time.
async function tidyIfPossible(root: FileSystemDirectoryHandle, entryName: string): Promise<void> {
  await tidy(root, entryName).catch(() => {});
}

// A tab that closes during a download leaves files behind.
async function tidyIdleEntries(root: FileSystemDirectoryHandle): Promise<void> {
  for (const name of await namesIn(root)) {
    await navigator.locks.request(
        lockOf(name), {ifAvailable: true}, lock => lock && tidyIfPossible(root, name));
  }
}

/** The files of one URL or one repository. */
export class Entry {
  constructor(private readonly folder: FileSystemDirectoryHandle, private readonly url: string) {}

  async files(): Promise<Map<string, Blob>> {
    return new Map((await this.#wholeFiles()).map(([file, blob]) => [file.path, blob]));
  }

  /** Gives the `wanted` files. Others stay if `listing` shows them unchanged. A failure changes nothing. */
  async update(wanted: RemoteFile[], listing: RemoteFile[], options: CallOptions):
      Promise<Map<string, Blob>> {
    const versions = new Map(listing.map(file => [file.path, file.version]));
    const current = (await this.#wholeFiles()).filter(([file]) => file.version === versions.get(file.path));
    const absent = wanted.filter(({path}) => !current.some(([file]) => file.path === path));
    const downloads = new Downloads(absent, options);
    for (const file of absent) {
      const stored = crypto.randomUUID();
      const blob = await writeFile(this.folder, stored, downloads.chunks(file));
      current.push([{path: file.path, version: file.version, bytes: blob.size, stored}, blob]);
    }
    if (absent.length > 0) {
      const index: Index = {format: formatVersion, url: this.url, files: current.map(([file]) => file)};
      await writeFile(this.folder, indexName, [JSON.stringify(index)]);
    }
    const blobs = new Map(current.map(([file, blob]) => [file.path, blob]));
    return new Map(wanted.map(({path}) => [path, blobs.get(path)!]));
  }

  async #wholeFiles(): Promise<[StoredFile, Blob][]> {
    const whole: [StoredFile, Blob][] = [];
    for (const file of (await readIndex(this.folder))?.files ?? []) {
      const blob = await readFile(this.folder, file.stored);
      if (blob?.size === file.bytes) whole.push([file, blob]);
    }
    return whole;
  }
}

/** Runs `work` while no other tab uses the entry. Storage fails with a DOMException. */
export async function withEntry<T>(
    url: string, options: CallOptions, work: (entry: Entry) => Promise<T>): Promise<T> {
  const root = await openRoot();
  const name = await entryNameOf(url);
  await tidyIdleEntries(root);
  if ((await navigator.locks.query()).held?.some(lock => lock.name === lockOf(name))) {
    options.onProgress?.({what: 'waiting for another download', done: 0, total: 0});
  }
  return await navigator.locks.request(lockOf(name), {signal: options.signal}, async () => {
    try {
      return await work(new Entry(await root.getDirectoryHandle(name, {create: true}), url));
    } finally {
      await tidyIfPossible(root, name);
    }
  });
}

async function withRoot<T>(work: (root: FileSystemDirectoryHandle) => Promise<T>): Promise<T> {
  try {
    return await work(await openRoot());
  } catch (error) {
    const code = hasName(error, 'NotSupportedError') ? 'unsupported' : 'io';
    throw new QuernError(code, `cannot use the cache of models: ${messageOf(error)}`);
  }
}

/** What this origin has cached, in the order of the URLs. */
export function listCache(): Promise<CacheEntry[]> {
  return withRoot(async root => {
    await tidyIdleEntries(root);
    const entries: CacheEntry[] = [];
    for (const name of await namesIn(root)) {
      const index = await ifPresent(root.getDirectoryHandle(name).then(readIndex));
      if (!index) continue;
      const bytes = index.files.reduce((sum, file) => sum + file.bytes, 0);
      entries.push({url: index.url, bytes, files: index.files.map(file => file.path)});
    }
    return entries.sort((a, b) => a.url < b.url ? -1 : 1);
  });
}

/** Takes an entry's `url`, and says whether there was one. It waits for a download into that entry. */
export function removeFromCache(url: string): Promise<boolean> {
  return withRoot(async root => {
    const name = await entryNameOf(url);
    const remove = () => ifPresent(root.removeEntry(name, {recursive: true}).then(() => true));
    return await navigator.locks.request(lockOf(name), remove) ?? false;
  });
}
