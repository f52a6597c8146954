// The conversation. It knows nothing of what makes the replies.

import {byId, element, onSubmit} from './dom.js';
import {formatSpeed} from './format.js';
import {Notes} from './notes.js';
/** @import {Message, Piece, Summary} from '../src/index.js' */

/**
 * @typedef {object} ChatPartner
 * @property {string} name
 * @property {(messages: readonly Message[], signal: AbortSignal, warn: (message: string) => void) =>
 *     AsyncIterable<Piece>} reply
 */

// Within so many pixels of the end, the reader is following the reply.
const followingDistance = 48;
// Drawing each token would take processor time from the model.
const millisecondsBetweenDrawings = 60;

export class ChatView {
  #conversation = byId('conversation');
  #input = /** @type {HTMLTextAreaElement} */ (byId('message'));
  #send = /** @type {HTMLButtonElement} */ (byId('send'));
  #stop = byId('stop');
  #speed = byId('speed');
  #detail = byId('chat-detail');
  #notes = new Notes(byId('chat-notes'));
  /** @type {ChatPartner|undefined} */
  #partner;
  /** @type {Message[]} */
  #messages = [];
  /** @type {AbortController|undefined} */
  #replying;

  constructor() {
    onSubmit(byId('chat-form'), () => void this.#ask(this.#input.value));
    this.#input.onkeydown = event => {
      if (event.key === 'Escape') this.#replying?.abort();
      if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      void this.#ask(this.#input.value);
    };
    this.#stop.onclick = () => this.#replying?.abort();
    byId('new-chat').onclick = () => this.#clear();
    for (const opener of byId('openers').querySelectorAll('button')) {
      opener.onclick = () => void this.#ask(opener.textContent);
    }
  }

  /** @param {ChatPartner|undefined} partner */
  setPartner(partner) {
    this.#clear();
    this.#partner = partner;
    this.#input.disabled = this.#send.disabled = byId('openers').hidden = !partner;
    byId('chat-hint').textContent =
        partner ? `${partner.name} is ready.` : 'Pick or drop a language model to begin.';
    if (partner) this.#input.focus();
  }

  #clear() {
    this.#replying?.abort();
    this.#messages = [];
    this.#conversation.replaceChildren();
    this.#notes.clear();
    this.#speed.textContent = '–';
    this.#detail.textContent = '';
  }

  /** @param {string} content */
  async #ask(content) {
    if (!this.#partner || this.#replying || !content.trim()) return;
    const messages = this.#messages;
    const question = element('p', 'user', content);
    const text = new Text();
    const answer = element('p', 'assistant', text);
    this.#input.value = this.#detail.textContent = '';
    this.#notes.clear();
    this.#conversation.append(question, answer);
    this.#conversation.scrollTop = this.#conversation.scrollHeight;
    const {signal} = this.#replying = new AbortController();
    this.#showBusy(answer, true);
    const asked = {role: 'user', content};
    try {
      await this.#stream(this.#partner.reply([...messages, asked], signal, m => this.#notes.warn(m)), text);
    } catch (error) {
      if (!signal.aborted) this.#notes.fail(error);
    }
    this.#replying = undefined;
    this.#showBusy(answer, false);
    if (text.data) {
      messages.push(asked, {role: 'assistant', content: text.data});
    } else if (messages === this.#messages) {
      // A question with no answer goes back into the field, to be tried again.
      question.remove();
      answer.remove();
      this.#input.value ||= content;
    }
  }

  /**
   * @param {AsyncIterable<Piece>} pieces
   * @param {Text} text
   */
  async #stream(pieces, text) {
    const box = this.#conversation;
    let unshown = '';
    let speed = NaN;
    /** @type {number|undefined} */
    let timer;
    const show = () => {
      clearTimeout(timer);
      timer = undefined;
      const isFollowing = box.scrollHeight - box.scrollTop - box.clientHeight < followingDistance;
      text.appendData(unshown);
      unshown = '';
      if (isFollowing) box.scrollTop = box.scrollHeight;
      if (text.isConnected) this.#speed.textContent = formatSpeed(speed);
    };
    /** @type {{time: number, tokens: number}|undefined} */
    let first;
    let summary;
    try {
      for await (const piece of pieces) {
        // From the first token, so that the prompt's time does not count.
        first ??= {time: performance.now(), tokens: piece.tokens};
        const seconds = (performance.now() - first.time) / 1000;
        if (seconds > 0.1) speed = (piece.tokens - first.tokens) / seconds;
        unshown += piece.text;
        summary = piece.summary;
        timer ??= setTimeout(show, millisecondsBetweenDrawings);
      }
    } finally {
      show();
    }
    if (summary) this.#showSummary(summary);
  }

  /** @param {Summary} summary */
  #showSummary(summary) {
    const read = summary.promptTokens - summary.reusedTokens;
    // The first token comes with the prompt.
    this.#speed.textContent = formatSpeed((summary.generatedTokens - 1) / summary.generationSeconds);
    this.#detail.textContent = `· wrote ${summary.generatedTokens} · read ${read} at ` +
        `${formatSpeed(read / summary.promptSeconds)} per second`;
    if (summary.finish === 'context') {
      this.#notes.warn('The reply is cut short, since the context is full. Start a new chat.');
    } else if (summary.finish === 'length') {
      this.#notes.warn('The reply is cut short, since it reached the limit of tokens.');
    }
  }

  /**
   * @param {HTMLElement} answer
   * @param {boolean} isBusy
   */
  #showBusy(answer, isBusy) {
    answer.ariaBusy = String(isBusy);
    // A hidden button would lose the keyboard's place.
    const losesFocus = document.activeElement === (isBusy ? this.#send : this.#stop);
    this.#send.hidden = isBusy;
    this.#stop.hidden = !isBusy;
    if (losesFocus) (isBusy ? this.#stop : this.#input).focus();
  }
}
