// Small helpers for the views. Strings always become text, never markup.

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no element "${id}"`);
  return /** @type {T} */ (found);
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {(Node|string)[]} content
 */
export function element(tag, className, ...content) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...content);
  return made;
}

/**
 * A row of a list, with a button at its end.
 * @param {string} title
 * @param {string} detail
 * @param {string} action
 * @param {() => void} act
 */
export function item(title, detail, action, act) {
  const button = element('button', 'plain', action);
  button.ariaLabel = `${action} ${title}`;
  button.onclick = act;
  return element('li', '', element('b', '', title), button, element('small', '', detail));
}

/**
 * @param {HTMLElement} form
 * @param {() => void} act
 */
export function onSubmit(form, act) {
  form.addEventListener('submit', event => {
    event.preventDefault();
    act();
  });
}

/**
 * @param {HTMLInputElement} input
 * @param {(files: File[]) => void} take
 */
export function onFilesChosen(input, take) {
  input.onchange = () => {
    const files = [...input.files ?? []];
    // So that the same file can be chosen again.
    input.value = '';
    if (files.length > 0) take(files);
  };
}
