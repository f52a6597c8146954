// Which of a repository's files a hub name means. The rules are those of src/hub/choice.cpp.

import {QuernError} from './error.js';

export const safetensorsIndex = 'model.safetensors.index.json';

// Best first, for a user who names none: small and good, then larger, then unquantised.
const defaultQuants =
    'Q4_K_M Q4_K Q4_K_S Q5_K_M Q5_K Q5_K_S Q4_0 IQ4_NL Q4_1 Q5_0 Q5_1 Q6_K Q8_0 BF16 F16 FP16 F32 FP32'.split(
        ' ');
const optionalFiles = [
  'generation_config.json',
  'tokenizer.json',
  'tokenizer_config.json',
  'special_tokens_map.json',
  'preprocessor_config.json',
  'processor_config.json',
  'chat_template.jinja',
  'additional_chat_templates/tool_use.jinja',
];
const olderTokenizerFiles = ['tokenizer.model', 'vocab.txt', 'vocab.json', 'added_tokens.json'];
const ggufName = /^(.*?)(?:-\d{5}-of-(\d{5}))?(\.gguf)$/i;
const blockFormat = /^(?:Q|IQ|TQ|MXFP|NVFP)\d/;
// The parts of "IQ2_XXS" are short. A longer one, as in "Q4_0_IMAT", is another word.
const quantWord =
    /(?<![A-Z\d])(?:(?:Q|IQ|TQ|MXFP|NVFP)\d[A-Z\d]*(?:_[A-Z\d]{1,3})*|BF16|FP?16|FP?32)(?![A-Z\d])/g;

export interface Choice {
  /** For a folder, the last is its weights or their index. */
  files: string[];
  isFolder: boolean;
  remark?: string;
}

interface GgufModel {
  path: string;
  stem: string;
  extension: string;
  quant: string;
}

// "X-BF16-Q4_K_M" is a Q4_K_M that was made from BF16.
function lastQuantIn(upper: string): string { return upper.match(quantWord)?.at(-1) ?? ''; }

// Vision projectors and importance matrices are GGUF files too. "X-Q4_0-imatrix" is a model made with one.
function isAccessory(upperStem: string): boolean {
  const name = upperStem.slice(upperStem.lastIndexOf('/') + 1);
  if (upperStem.includes('MMPROJ') || name.startsWith('IMATRIX') || name.endsWith('.IMATRIX')) return true;
  return name.includes('IMATRIX') && !blockFormat.test(lastQuantIn(name));
}

/** All the shards of a split GGUF file, given any; of another file, itself. */
export function shardsOf(path: string): string[] {
  const [, stem, count, extension] = ggufName.exec(path) ?? [];
  if (!Number(count)) return [path];
  const shard = (index: number) => `${stem}-${String(index + 1).padStart(5, '0')}-of-${count}${extension}`;
  return Array.from({length: Number(count)}, (_, index) => shard(index));
}

// Plainest name first, so that "X-Q4_K_M" comes before "X-UD-Q4_K_M" and "old/X-Q4_K_M".
function ggufModels(available: readonly string[]): GgufModel[] {
  const models = new Map<string, GgufModel>();
  for (const file of available) {
    const [, stem, count, extension] = ggufName.exec(file) ?? [];
    if (stem === undefined || !extension || isAccessory(stem.toUpperCase())) continue;
    const path = Number(count) ? `${stem}-00001-of-${count}${extension}` : file;
    models.set(path, {path, stem, extension, quant: lastQuantIn(stem.toUpperCase())});
  }
  return [...models.values()].sort((a, b) => a.stem.length - b.stem.length || (a.stem < b.stem ? -1 : 1));
}

// `wanted` is a plain quant, or any whole words of the name, such as "UD-Q4_K_XL".
function matches(model: GgufModel, wanted: string): boolean {
  const quant = lastQuantIn(wanted);
  if (quant && quant !== model.quant) return false;
  const words = new RegExp(`(?<!\\w)${wanted.replace(/[^\w-]/g, '\\$&')}(?!\\w)`);
  return quant === wanted || words.test((model.stem + model.extension).toUpperCase());
}

function listOfQuants(models: readonly GgufModel[]): string {
  return [...new Set(models.map(model => model.quant || model.stem))].sort().join(', ');
}

function defaultGguf(models: readonly GgufModel[], place: string): Choice {
  const rank = (model: GgufModel) => defaultQuants.indexOf(model.quant) + 1 || Infinity;
  const best = models.reduce((best, model) => rank(model) < rank(best) ? model : best);
  const others = `; to choose, end the name in a colon and one of ${listOfQuants(models)}`;
  const remark = `using ${best.path} from ${place}${models.length > 1 ? others : ''}`;
  return {files: shardsOf(best.path), isFolder: false, remark};
}

function namedGguf(models: readonly GgufModel[], quant: string, place: string): Choice {
  const [first, second] = models.filter(model => matches(model, quant.toUpperCase()));
  if (!first) {
    throw new QuernError('not_found', `${place} has no ${quant} file: choose one of ${listOfQuants(models)}`);
  }
  const remark = second &&
      `${place} has several ${quant} files: using ${first.path}; for another, such as ${second.path}, put ` +
          'more of its name after the colon';
  return {files: shardsOf(first.path), isFolder: false, remark};
}

export function chooseFiles(available: readonly string[], quant: string, place: string): Choice {
  const models = ggufModels(available);
  const weights = ['model.safetensors', safetensorsIndex].find(name => available.includes(name));
  if (weights && (models.length === 0 || (!quant && available.includes('config.json')))) {
    const present = [
      ...optionalFiles, ...available.includes('tokenizer.json') ? [] : olderTokenizerFiles
    ].filter(name => available.includes(name));
    return {files: ['config.json', ...present, weights], isFolder: true};
  }
  if (models.length === 0) {
    throw new QuernError(
        'not_found',
        `${place} has no GGUF model, model.safetensors or ${safetensorsIndex}: quern reads GGUF and ` +
            'safetensors weights, so name a repository that has them');
  }
  return quant ? namedGguf(models, quant, place) : defaultGguf(models, place);
}
