// Turns what the caller named into files that the module can open.

import {shardsOf} from './choice.js';
import {type RemoteFile, request} from './download.js';
import {QuernError} from './error.js';
import {Repository} from './hub.js';
import type {NamedBlob} from './protocol.js';
import {fetchRemote, type Remote, requireAll} from './remote.js';
import {warn} from './reporting.js';
import type {LoadOptions, ModelSource} from './types.js';

export interface ModelFiles {
  name: string;
  /** Of the file or folder to open, among `files`. */
  path: string;
  files: NamedBlob[];
  /** What to quantise to. */
  type?: string;
}

/** A folder may hold its weights several times, for other programs. Too little is found out by loading. */
export function weightBytesOf({path, files}: ModelFiles): number {
  const shards = shardsOf(path);
  const isRead = ({name}: NamedBlob) =>
      shards.includes(name) || /^\/model(-\d+-of-\d+)?\.safetensors$/.test(name.slice(path.length));
  return files.filter(isRead).reduce((sum, file) => sum + file.data.size, 0);
}

// The module would take a slash for a folder.
function fileName(name: string): string {
  return /^\.{0,2}$/.test(name) ? 'model' : name.replaceAll('/', '_');
}

function fromFiles(files: readonly File[]): ModelFiles {
  const [first] = files;
  if (!first) throw new QuernError('invalid_argument', 'the list of files is empty: give a model\'s files');
  // A folder that was picked has paths, which start with its name.
  const inner = (file: File) => file.webkitRelativePath?.replace(/^[^/]*\//, '') || fileName(file.name);
  const paths = files.map(inner);
  if (paths.includes('config.json')) {
    const name = first.webkitRelativePath?.split('/')[0] || 'model';
    return {name, path: name, files: files.map(data => ({name: `${name}/${inner(data)}`, data}))};
  }
  const models = new Set(paths.filter(path => /\.(gguf|bin)$/i.test(path)).map(path => shardsOf(path)[0]!));
  const [path] = files.length === 1 ? paths : models.size === 1 ? models : [];
  if (path === undefined) {
    throw new QuernError(
        'invalid_argument',
        `these ${files.length} files are not one model: give one GGUF or whisper.cpp file, all of a GGUF ` +
            'file\'s shards, or a folder\'s config.json with its weights and tokenizer');
  }
  return {name: path, path, files: files.map(data => ({name: inner(data), data}))};
}

async function fromHub(repository: Repository, options: LoadOptions): Promise<ModelFiles> {
  const blobs = await fetchRemote(repository, options);
  const {name, quant} = repository;
  const {isFolder, files: [first], remark} = repository.choice!;
  if (remark) warn(options, remark);
  return {
    name: quant ? `${name}:${quant}` : name,
    path: isFolder ? name : `${name}/${first}`,
    files: [...blobs].map(([path, data]) => ({name: `${name}/${path}`, data})),
    type: isFolder && quant ? quant : undefined,
  };
}

// By GET, since signed URLs often refuse HEAD.
async function describe(path: string, url: string, signal?: AbortSignal): Promise<RemoteFile> {
  const {headers, body} = await request(url, signal);
  body?.cancel().catch(() => {});
  const bytes = Number(headers.get('Content-Length')) || 0;
  const validator = headers.get('ETag') ?? headers.get('Last-Modified');
  return {path, url, version: validator ? `${validator} ${bytes}` : '', bytes, isPinned: false};
}

function lastName(url: URL): string {
  const name = url.pathname.slice(url.pathname.lastIndexOf('/') + 1);
  try {
    return fileName(decodeURIComponent(name));
  } catch {
    return name;
  }
}

async function fromUrl(text: string, options: LoadOptions): Promise<ModelFiles> {
  if (!text || !URL.canParse(text, location.href)) {
    throw new QuernError('invalid_argument', `"${text}" is neither owner/name[:QUANT] nor a URL: give one`);
  }
  const url = new URL(text, location.href);
  url.hash = '';
  const name = url.protocol === 'data:' ? 'model' : lastName(url);
  const paths = shardsOf(name);
  const urlOf = (path: string) => path === name ? url : new URL(encodeURIComponent(path) + url.search, url);
  const remote: Remote = {
    name,
    url: url.href,
    async choose(available) {
      requireAll(paths, available, name);
      return paths;
    },
    async list(signal) {
      const files = [];
      for (const path of paths) files.push(await describe(path, urlOf(path).href, signal));
      return files;
    },
  };
  const blobs = await fetchRemote(remote, options);
  return {name, path: name, files: [...blobs].map(([name, data]) => ({name, data}))};
}

function locate(source: ModelSource, options: LoadOptions): ModelFiles|Promise<ModelFiles> {
  const repository = typeof source === 'string' && Repository.named(source, options.hubUrl);
  if (repository) return fromHub(repository, options);
  if (typeof source === 'string' || source instanceof URL) return fromUrl(String(source), options);
  if (source instanceof Blob)
    return fromFiles([source instanceof File ? source : new File([source], 'model')]);
  if (Array.isArray(source) && source.every(file => file instanceof File)) return fromFiles(source);
  throw new QuernError(
      'invalid_argument', 'that is no model: give a hub name, a URL, a File or an array of Files');
}

export async function openSource(source: ModelSource, options: LoadOptions): Promise<ModelFiles> {
  const model = await locate(source, options);
  return {...model, type: options.type ?? model.type};
}
