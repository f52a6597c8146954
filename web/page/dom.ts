// Small helpers for the views. Strings always become text, never markup.

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no element "${id}"`);
  return found as T;
}

export function element<K extends keyof HTMLElementTagNameMap>(
    tag: K, className: string, ...content: (Node|string)[]): HTMLElementTagNameMap[K] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...content);
  return made;
}

/** A row of a list, with a button at its end. */
export function item(title: string, detail: string, action: string, act: () => void): HTMLLIElement {
  const button = element('button', 'plain', action);
  button.ariaLabel = `${action} ${title}`;
  button.onclick = act;
  return element('li', '', element('b', '', title), button, element('small', '', detail));
}

export function onSubmit(form: HTMLElement, act: () => void): void {
  form.addEventListener('submit', event => {
    event.preventDefault();
    act();
  });
}

export function onFilesChosen(input: HTMLInputElement, take: (files: File[]) => void): void {
  input.onchange = () => {
    const files = [...input.files ?? []];
    // So that the same file can be chosen again.
    input.value = '';
    if (files.length > 0) take(files);
  };
}
