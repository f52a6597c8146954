import {backendOf, canUseMemory64, makePlan, type Plan, start} from './backend.js';
import {Engine} from './engine.js';
import {type ErrorCode, QuernError} from './error.js';
import {type ModelFacts, wrapModel} from './models.js';
import {requireWhole} from './numbers.js';
import {mountPoint} from './protocol.js';
import {warn} from './reporting.js';
import {type ModelFiles, openSource, weightBytesOf} from './source.js';
import type {LoadOptions, Model, ModelSource} from './types.js';

// Of wasm32's 4 GiB, the rest is for the context.
const mostWeightBytesIn32Bits = 3.75 * 2 ** 30;
// Other failures would recur on the CPU.
const faultsOfDevices: readonly ErrorCode[] = ['device', 'out_of_memory', 'internal'];

// The size that weights will have once quantised is not known here, so those first try 32 bits.
function withRoomFor(model: ModelFiles, plan: Plan): Plan {
  const bytes = weightBytesOf(model);
  if (plan.gpu || model.type || bytes <= mostWeightBytesIn32Bits) return plan;
  const size = `${(bytes / 2 ** 30).toFixed(1)} GiB`;
  if (canUseMemory64()) return {...plan, memory64Reason: `64-bit memory, since the model takes ${size}.`};
  throw new QuernError(
      'out_of_memory',
      `${model.name} takes ${size}, and this browser's WebAssembly has 4 GiB for everything: use a smaller ` +
          'model, or a browser with memory64');
}

// What to try after a failure, if anything.
function nextPlan(plan: Plan, error: QuernError, options: LoadOptions): Plan|undefined {
  if (plan.gpu) {
    if (options.device === 'webgpu' || !faultsOfDevices.includes(error.code)) return undefined;
    warn(options, `using the CPU, since loading on WebGPU failed: ${error.message}`);
    return {
      ...plan,
      gpu: undefined,
      deviceReason: `The CPU, since loading on WebGPU failed: ${error.message}.`
    };
  }
  if (error.code !== 'out_of_memory' || plan.memory64Reason || !canUseMemory64()) return undefined;
  return {...plan, memory64Reason: '64-bit memory, since the model and its context do not fit in 4 GiB.'};
}

async function loadOn(engine: Engine, plan: Plan, model: ModelFiles, options: LoadOptions): Promise<Model> {
  const backend = backendOf(plan);
  await start(engine, backend, model.files, options);
  const request = {
    op: 'load',
    path: `${mountPoint}/${model.path}`,
    device: backend.device,
    threads: backend.threads,
    contextTokens: options.contextTokens,
    type: model.type,
  };
  const facts = await engine.call<ModelFacts>(request, options);
  return wrapModel(engine, model.name, {...backend, threads: facts.threads}, facts);
}

/** Fetches a model if need be, and loads it in a worker of its own. Its `task` says which kind it is. */
export async function load(source: ModelSource, options: LoadOptions = {}): Promise<Model> {
  requireWhole({contextTokens: options.contextTokens}, 1);
  let engine = new Engine();
  try {
    // First, so that a device which cannot be used costs no download.
    let plan = await makePlan(engine, options);
    const model = await openSource(source, options);
    for (let earlier: QuernError|undefined;;) {
      plan = withRoomFor(model, plan);
      try {
        return await loadOn(engine, plan, model, options);
      } catch (error) {
        if (!(error instanceof QuernError)) throw error;
        // A site may leave the memory64 builds out, and then the lack of memory is the news.
        if (earlier?.code === 'out_of_memory' && error.code === 'network') {
          throw new QuernError(earlier.code, `${earlier.message} (the memory64 build could not be fetched)`);
        }
        const next = nextPlan(plan, error, options);
        if (!next) throw error;
        [plan, earlier] = [next, error];
      }
      // A module's memory never shrinks.
      engine.close();
      engine = new Engine();
    }
  } catch (error) {
    engine.close();
    throw error;
  }
}
