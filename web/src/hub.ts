// A repository on a Hugging Face hub.

import {type Choice, chooseFiles, safetensorsIndex} from './choice.js';
import {type RemoteFile, request} from './download.js';
import {QuernError} from './error.js';
import {type Remote, requireAll} from './remote.js';
import {folderUrl} from './url.js';

const mostPages = 1000;
const label = String.raw`\w(?:[\w.-]{0,94}\w)?`;
const hubName = new RegExp(`^(${label}/${label})(?::(${label}))?$`);
const notRepository = /--|\.\.|\.(git|gguf|safetensors|json|bin)$/;

interface TreeEntry {
  type?: unknown;
  path?: unknown;
  oid?: unknown;
  size?: unknown;
  lfs?: {oid?: unknown, size?: unknown};
}

async function shardsInIndex(index: Blob, place: string): Promise<string[]> {
  const text = await index.text();
  try {
    const shards = Object.values(JSON.parse(text).weight_map);
    if (shards.length > 0 && shards.every(shard => typeof shard === 'string')) return [...new Set(shards)];
  } catch {
    // Reported below.
  }
  throw new QuernError(
      'bad_file',
      `${safetensorsIndex} of ${place} is not JSON with a weight_map: tell the model's publisher`);
}

export class Repository implements Remote {
  readonly url: string;
  /** What `choose` last chose. */
  choice?: Choice;

  private constructor(readonly name: string, readonly quant: string, private readonly hub: string) {
    this.url = `${hub}/${name}`;
  }

  /** Undefined unless `text` is `owner/name[:QUANT]`. */
  static named(text: string, hubUrl: string|URL = 'https://huggingface.co'): Repository|undefined {
    const [, name, quant = ''] = hubName.exec(text) ?? [];
    if (!name || notRepository.test(name)) return undefined;
    return new Repository(name, quant, folderUrl('hubUrl', hubUrl));
  }

  async choose(available: readonly string[], read: (path: string) => Promise<Blob>): Promise<string[]> {
    this.choice = chooseFiles(available, this.quant, this.name);
    const {files} = this.choice;
    requireAll(files, available, this.name);
    if (files.at(-1) !== safetensorsIndex) return files;
    const shards = await shardsInIndex(await read(safetensorsIndex), this.name);
    requireAll(shards, available, this.name);
    return [...files, ...shards];
  }

  async list(signal?: AbortSignal): Promise<RemoteFile[]> {
    const commit = await this.#latestCommit(signal);
    try {
      return await this.#listTree(commit, commit, signal);
    } catch (error) {
      if (!(error instanceof QuernError) || error.code !== 'not_found') throw error;
    }
    // Some mirrors list only branches. That listing is the commit's if the branch has not moved meanwhile.
    const files = await this.#listTree('main', commit, signal);
    if (await this.#latestCommit(signal) === commit) return files;
    throw new QuernError('network', `${this.name} changed while it was listed: try again`);
  }

  async #latestCommit(signal?: AbortSignal): Promise<string> {
    const url = `${this.hub}/api/models/${this.name}/revision/main`;
    const response = await request(url, signal).catch(error => {
      if (!(error instanceof QuernError) || error.code !== 'not_found') throw error;
      throw new QuernError(
          'not_found',
          `${this.name} was not found at ${this.hub}: check the spelling, and that it is public`);
    });
    const commit = (await this.#json(response, signal))?.sha;
    if (typeof commit !== 'string' || !/^[\da-f]{40}$/.test(commit)) throw this.#foreignReply();
    return commit;
  }

  async #listTree(revision: string, commit: string, signal?: AbortSignal): Promise<RemoteFile[]> {
    const files: RemoteFile[] = [];
    let url: string|undefined = `${this.hub}/api/models/${this.name}/tree/${revision}?recursive=true`;
    for (let pages = 0; url; ++pages) {
      const response = await request(url, signal);
      const entries: unknown = await this.#json(response, signal);
      if (!Array.isArray(entries) || pages === mostPages) throw this.#foreignReply();
      files.push(...entries.filter(entry => entry?.type === 'file').map(entry => this.#file(entry, commit)));
      url = /<([^>]+)>;\s*rel="?next/.exec(response.headers.get('Link') ?? '')?.[1];
    }
    return files;
  }

  #file(entry: TreeEntry, commit: string): RemoteFile {
    const {path} = entry;
    const {oid, size} = entry.lfs ?? entry;
    if (typeof path !== 'string' || typeof oid !== 'string' || typeof size !== 'number') {
      throw this.#foreignReply();
    }
    const url = `${this.url}/resolve/${commit}/${path.split('/').map(encodeURIComponent).join('/')}`;
    return {path, url, version: oid, bytes: size, isPinned: true};
  }

  async #json(response: Response, signal?: AbortSignal) {
    return response.json().catch(() => signal?.throwIfAborted());
  }

  #foreignReply(): QuernError {
    return new QuernError(
        'network',
        `the reply from ${this.hub} does not describe ${this.name}: check hubUrl, and whether a proxy or ` +
            'sign-in page is in the way');
  }
}
