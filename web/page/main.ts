// Joins the views. The page holds at most one language model and one speech model.

import {load, type Model, type ModelSource, type TextModel} from '../src/index.js';

import {BackendView} from './backend.js';
import {type ChatPartner, ChatView} from './chat.js';
import {byId, item, onFilesChosen, onSubmit} from './dom.js';
import {DownloadsView} from './downloads.js';
import {onDrop} from './drop.js';
import {formatBytes, formatDevice} from './format.js';
import {Job} from './job.js';
import {MeasuresView} from './measures.js';
import {loadSettings, temperatureSetting} from './settings.js';
import {SpeechView} from './speech.js';
import {setUpTabs, showPanel} from './tabs.js';

const loading = new Job('load');
const backend = new BackendView();
const chat = new ChatView();
const downloads = new DownloadsView();
const measures = new MeasuresView();
const speech = new SpeechView();
const models = new Map<Model['task'], Model>();

function partnerFor(model: TextModel): ChatPartner {
  return {
    name: model.name,
    reply(messages, signal, onWarning) {
      const options = {signal, onWarning, temperature: temperatureSetting()};
      if (model.hasChatTemplate) return model.chat(messages, options);
      return model.complete(messages.map(message => message.content).join(''), options);
    },
  };
}

function rowFor(model: Model): HTMLElement {
  const facts = model.task === 'text' ?
      `${formatBytes(model.weightBytes)} · ${model.contextTokens.toLocaleString('en')} tokens` :
      'Speech';
  return item(model.name, `${facts} · ${formatDevice(model.backend)}`, 'Unload', () => use(model.task));
}

function use(task: Model['task'], model?: Model): void {
  const earlier = models.get(task);
  models.delete(task);
  if (model) models.set(task, model);
  if (task === 'text') {
    const text = model?.task === 'text' ? model : undefined;
    chat.setPartner(text && partnerFor(text));
    measures.setModel(text);
  } else {
    speech.setModel(model?.task === 'speech' ? model : undefined);
  }
  earlier?.close();
  byId('loaded').replaceChildren(...[...models.values()].map(rowFor));
}

function loadModel(source: ModelSource): void {
  void loading.run('starting', async options => {
    const model = await load(source, {...options, ...loadSettings()}).finally(() => void downloads.refresh());
    if (model.task === 'text' && !model.hasChatTemplate) {
      loading.notes.warn(`${model.name} has no chat template, so it will continue what you write.`);
    }
    backend.show(model.backend);
    showPanel(model.task === 'text' ? 'chat' : 'speech');
    use(model.task, model);
  });
}

function takeDropped(files: File[], target: Element): void {
  const only = files.length === 1 ? files[0] : undefined;
  const isRecording = only && !/\.(gguf|bin)$/i.test(only.name) &&
      (/^(audio|video)\//.test(only.type) || target.closest('#speech'));
  if (!isRecording) return loadModel(files);
  showPanel('speech');
  speech.transcribe(only);
}

setUpTabs();
onDrop(takeDropped, error => {
  loading.notes.clear();
  loading.notes.fail(error);
});
onFilesChosen(byId('model-files'), loadModel);
onSubmit(byId('source-form'), () => loadModel(byId<HTMLInputElement>('source').value.trim()));
for (const button of byId('suggestions').querySelectorAll('button')) {
  button.onclick = () => loadModel(button.dataset['source']!);
}
