// Starts the page when `quern serve` gives it: the chat alone, with the server's model behind it.

import {ChatView} from './chat.js';
import {byId, element, onSubmit} from './dom.js';
import {Notes} from './notes.js';
import {listModels, streamReply} from './server.js';
/** @import {ServedModel} from './server.js' */

const chat = new ChatView();
const notes = new Notes(byId('server-notes'));
const key = /** @type {HTMLInputElement} */ (byId('key'));
const temperature = /** @type {HTMLInputElement} */ (byId('served-temperature'));

/** @param {ServedModel} model */
function rowFor({id, task, context_length: tokens}) {
  const kind = `${task.charAt(0).toUpperCase()}${task.slice(1)}`;
  const facts = tokens ? `${kind} · ${tokens.toLocaleString('en')} tokens` : kind;
  return element('li', '', element('b', '', id), element('small', '', facts));
}

async function connect() {
  notes.clear();
  const given = key.value.trim();
  try {
    const models = await listModels(given);
    byId('key-form').hidden = true;
    byId('served').replaceChildren(...models.map(rowFor));
    const model = models.find(({task}) => task === 'language');
    if (!model) return void (byId('chat-hint').textContent = 'This server has no language model.');
    chat.setPartner({
      name: model.id,
      reply(messages, signal) {
        const options = temperature.value ? {temperature: Number(temperature.value)} : {};
        return streamReply(given, model, {messages, ...options}, signal);
      },
    });
  } catch (error) {
    const needsKey = Object(error).code === 'invalid_api_key';
    byId('key-form').hidden = !needsKey;
    byId('chat-hint').textContent = needsKey ? 'Give the API key to begin.' : 'The server did not answer.';
    if (!needsKey) return notes.fail(error);
    if (given) notes.error('Wrong key', 'Ask whoever started the server for it.');
    key.focus();
  }
}

document.title = 'quern';
byId('chat-hint').textContent = 'Asking the server…';
onSubmit(byId('key-form'), () => void connect());
void connect();
