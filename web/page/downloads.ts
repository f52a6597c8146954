// The cache's list.

import {listCache, removeFromCache} from '../src/index.js';

import {byId, element, item} from './dom.js';
import {formatBytes} from './format.js';
import {Notes} from './notes.js';

export class DownloadsView {
  readonly #notes = new Notes(byId('cache-notes'));

  constructor() {
    // Another tab may have changed it.
    byId('cache-details').ontoggle = () => void this.refresh();
    void this.refresh();
  }

  async refresh(): Promise<void> {
    this.#notes.clear();
    try {
      const entries = await listCache();
      const rows = entries.map(({url, bytes}) => {
        const {host, pathname} = new URL(url);
        return item(
            pathname.slice(1), `${formatBytes(bytes)} from ${host}`, 'Remove', () => this.#remove(url));
      });
      const total = entries.reduce((sum, entry) => sum + entry.bytes, 0);
      byId('cache').replaceChildren(...rows.length > 0 ? rows : [element('li', 'quiet', 'None yet.')]);
      byId('cache-size').textContent = total > 0 ? formatBytes(total) : '';
    } catch (error) {
      this.#notes.fail(error);
    }
  }

  #remove(url: string): void {
    removeFromCache(url).then(() => this.refresh(), error => this.#notes.fail(error));
  }
}
