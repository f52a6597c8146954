// Files and folders that are dropped anywhere on the page.

import {QuernError} from '../src/index.js';

// Only its own files: a model's subfolders hold nothing that it needs.
async function filesInFolder(folder: FileSystemDirectoryEntry): Promise<File[]> {
  const reader = folder.createReader();
  const files: File[] = [];
  for (;;) {
    const entries = await new Promise<FileSystemEntry[]>((...settle) => reader.readEntries(...settle));
    if (entries.length === 0) break;
    for (const entry of entries.filter(entry => entry.isFile) as FileSystemFileEntry[]) {
      files.push(await new Promise<File>((...settle) => entry.file(...settle)));
    }
  }
  if (files.length > 0) return files;
  throw new QuernError(
      'bad_file',
      `the folder ${folder.name} shows no files: browsers hide links, so drop a folder of real files`);
}

export function onDrop(take: (files: File[], target: Element) => void, fail: (error: unknown) => void): void {
  const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes('Files');
  const showDragging = (isDragging: boolean) => document.body.classList.toggle('dragging', isDragging);
  document.ondragover = event => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    showDragging(true);
  };
  document.ondragleave = event => {
    if (!event.relatedTarget) showDragging(false);
  };
  document.ondrop = event => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    showDragging(false);
    const {items, files} = event.dataTransfer!;
    const entry = items.length === 1 ? items[0]!.webkitGetAsEntry() : null;
    const dropped = entry?.isDirectory ? filesInFolder(entry as FileSystemDirectoryEntry) : [...files];
    Promise.resolve(dropped).then(files => take(files, event.target as Element), fail);
  };
}
