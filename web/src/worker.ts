// The script of an Engine's worker. It gets one command at a time.

import {codeOfStatus, messageOf, QuernError} from './error.js';
import {Gpu, type GpuRequest} from './gpu.js';
import {type Handler, hasJspi, Module} from './module.js';
import {type Call, type Command, type Failure, type GpuFacts, mountPoint, type Report} from './protocol.js';
import {watch} from './stop.js';

let gpu: Gpu|undefined;
let module: Module|undefined;

function report(message: Report): void { postMessage(message); }

function withoutMountPoint(message: unknown): string {
  return String(message).replaceAll(`${mountPoint}/`, '');
}

async function openGpu(simpleTier: boolean): Promise<GpuFacts> {
  try {
    if (navigator.gpu && !hasJspi) throw new Error('this browser lacks JSPI, which quern needs for WebGPU');
    gpu = await Gpu.open(simpleTier);
    return {description: gpu.description, isSoftware: gpu.isSoftware};
  } catch (error) {
    throw new QuernError('device', messageOf(error));
  }
}

async function call({request, samples, stop}: Call): Promise<unknown> {
  const warn = (message: unknown) => report({event: 'warning', message: withoutMountPoint(message)});
  const shouldStop = watch(stop, warn);
  let outcome: Record<string, unknown> = {message: 'the module gave no result'};
  const handle: Handler = (asked, bytes) => {
    if ('gpu' in asked)
      return gpu ? gpu.handle(asked as unknown as GpuRequest, bytes) : {error: 'the CPU was chosen'};
    if (asked['event'] === 'result' || asked['event'] === 'failure') {
      outcome = asked;
      return true;
    }
    if (asked['event'] === 'warning') {
      warn(asked['message']);
    } else {
      postMessage(asked);
    }
    return !shouldStop();
  };
  await module!.call(request, samples, handle);
  if (outcome['event'] === 'result') return outcome['value'];
  throw new QuernError(codeOfStatus(Number(outcome['code'])), withoutMountPoint(outcome['message']));
}

async function obey(command: Command): Promise<unknown> {
  switch (command.command) {
    case 'open-gpu': return openGpu(command.simpleTier);
    case 'call': return call(command);
    case 'start':
      if (!command.usesGpu) {
        gpu?.close();
        gpu = undefined;
      }
      module = await Module.start(command);
      return null;
  }
}

// For what was thrown through the module, or by the browser.
function explain(error: unknown): QuernError {
  const cause = messageOf(error);
  if (error instanceof RangeError && /memory|allocat/i.test(cause)) {
    return new QuernError('out_of_memory', `the browser gave no more memory (${cause}): close other tabs`);
  }
  if (error instanceof DOMException && /NotReadable|NotFound/.test(error.name)) {
    return new QuernError('io', 'the model\'s file changed or was removed while in use: load it again');
  }
  return new QuernError('internal', `the module stopped (${cause}): load the model again, and report this`);
}

function failureOf(error: unknown): Failure {
  const isFatal = !(error instanceof QuernError);
  // Only the console can show its stack.
  if (isFatal) console.error(error);
  const {code, message} = isFatal ? explain(error) : error;
  return {event: 'failure', code, message, isFatal};
}

onmessage = ({data}: MessageEvent<Command>) => {
  obey(data).then(value => report({event: 'result', value}), error => report(failureOf(error)));
};
