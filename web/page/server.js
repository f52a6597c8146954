// The page's calls to `quern serve`.

/** @import {Piece, Summary} from '../src/index.js' */

/** @typedef {{id: string, task: string, context_length?: number}} ServedModel */

/** @param {{message: string, code: string|null}} error */
function failure({message, code}) {
  return Object.assign(
      new Error(message), {code: code === 'context_length_exceeded' ? 'context_full' : code});
}

/**
 * @param {string} path Relative, so that a proxy may put the server under any folder.
 * @param {string} key
 * @param {RequestInit} [options]
 */
async function ask(path, key, options) {
  const response = await fetch(path, {...options, headers: key ? {Authorization: `Bearer ${key}`} : {}});
  if (!response.ok) throw failure((await response.json()).error);
  return response;
}

/** @param {Response} response */
async function* eventsOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = '';
  for (let next; reader && !(next = await reader.read()).done;) {
    const events = (unread + next.value).split('\n\n');
    unread = events.pop() ?? '';
    for (const data of events.map(event => event.slice('data: '.length))) {
      if (data === '[DONE]') return;
      const event = JSON.parse(data);
      if (event.error) throw failure(event.error);
      yield event;
    }
  }
  throw new Error('the server stopped in the middle of its reply');
}

/**
 * @param {string} key
 * @returns {Promise<ServedModel[]>}
 */
export async function listModels(key) { return (await (await ask('v1/models', key)).json()).data; }

/**
 * Until the summary, the count of tokens is a count of events, of which one may hold several.
 * @param {string} key
 * @param {ServedModel} model
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Piece>}
 */
export async function* streamReply(key, model, request, signal) {
  const body =
      JSON.stringify({...request, model: model.id, stream: true, stream_options: {include_usage: true}});
  const start = performance.now();
  const response = await ask('v1/chat/completions', key, {method: 'POST', body, signal});
  const firstToken = performance.now();  // the headers wait for it
  let tokens = 0;
  let isCutShort = false;
  for await (const {choices: [choice], usage} of eventsOf(response)) {
    if (choice) {
      isCutShort ||= choice.finish_reason === 'length';
      yield {text: choice.delta.content ?? '', tokens: tokens++};
      continue;
    }
    /** @type {Summary} */
    const summary = {
      finish: !isCutShort                                   ? 'end' :
          usage.total_tokens > Number(model.context_length) ? 'context' :
                                                              'length',
      promptTokens: usage.prompt_tokens,
      reusedTokens: usage.prompt_tokens_details.cached_tokens,
      generatedTokens: usage.completion_tokens,
      promptSeconds: (firstToken - start) / 1000,
      generationSeconds: (performance.now() - firstToken) / 1000,
    };
    yield {text: '', tokens: summary.generatedTokens, summary};
  }
}
