// Chooses a device and a build, and says why.

import {Engine} from './engine.js';
import {messageOf, QuernError} from './error.js';
import {hasMemory64, hasRelaxedSimd, hasSimd} from './features.js';
import {requireWhole} from './numbers.js';
import type {GpuFacts, NamedBlob} from './protocol.js';
import {warn} from './reporting.js';
import type {Backend, BackendOptions, CheckOptions} from './types.js';
import {folderUrl} from './url.js';

const mostThreadsByDefault = 8;
const mostThreads = 256;

export interface Plan {
  /** Absent for the CPU. */
  gpu?: GpuFacts;
  deviceReason: string;
  threads: number;
  threadsReason: string;
  /** Why the memory64 build is used, if it is. */
  memory64Reason?: string;
}

export const canUseMemory64 = () => hasMemory64() && hasRelaxedSimd();

function planThreads(options: BackendOptions): Pick<Plan, 'threads'|'threadsReason'> {
  const asked = options.threads;
  requireWhole({threads: asked}, 1, mostThreads);
  if (!crossOriginIsolated && asked !== 1) {
    if (asked) warn(options, `using 1 thread, not ${asked}: for more, serve the page with COOP and COEP`);
    return {threads: 1, threadsReason: 'One thread, since the page is served without COOP and COEP.'};
  }
  // Browsers count logical processors, and a core's second one adds little.
  const logical = navigator.hardwareConcurrency || 1;
  const threads = asked ?? Math.min(Math.max(logical >> 1, Math.min(logical, 4)), mostThreadsByDefault);
  const count = threads === 1 ? 'One thread' : `${threads} threads`;
  return {threads, threadsReason: asked ? `${count}, as asked.` : `${count}, to suit the processor.`};
}

async function planDevice(engine: Engine, options: CheckOptions): Promise<Pick<Plan, 'gpu'|'deviceReason'>> {
  const {device = 'auto', simpleTier = false} = options;
  if (device === 'cpu') return {deviceReason: 'The CPU, as asked.'};
  if (device !== 'auto' && device !== 'webgpu') {
    throw new QuernError('invalid_argument', `there is no device "${device}": use auto, webgpu or cpu`);
  }
  let gpu: GpuFacts;
  try {
    gpu = await engine.send({command: 'open-gpu', simpleTier}, options);
  } catch (error) {
    if (!(error instanceof QuernError) || error.code !== 'device') throw error;
    if (device === 'auto') return {deviceReason: `The CPU, since ${messageOf(error)}.`};
    throw new QuernError('device', `cannot use WebGPU: ${messageOf(error)}; choose the CPU instead`);
  }
  if (device === 'webgpu') return {gpu, deviceReason: 'WebGPU, as asked.'};
  if (!gpu.isSoftware) return {gpu, deviceReason: 'WebGPU, since the browser offers a GPU.'};
  return {deviceReason: 'The CPU, since WebGPU has only a software adapter here, which is slower.'};
}

/** Leaves the GPU open in `engine`. */
export async function makePlan(engine: Engine, options: CheckOptions): Promise<Plan> {
  if (!hasSimd()) {
    throw new QuernError('unsupported', 'this browser has no WebAssembly with SIMD: use a newer one');
  }
  return {...planThreads(options), ...await planDevice(engine, options)};
}

export function backendOf({gpu, deviceReason, threads, threadsReason, memory64Reason}: Plan): Backend {
  const isRelaxed = hasRelaxedSimd();
  const simdReason = isRelaxed ? undefined : 'Plain SIMD, since this browser lacks relaxed SIMD.';
  return {
    device: gpu ? 'webgpu' : 'cpu',
    description: gpu?.description ?? `WebAssembly with ${isRelaxed ? 'relaxed ' : ''}SIMD`,
    build: (threads > 1 ? 'threads' : 'single') +
        (memory64Reason ? '-64' :
             isRelaxed  ? '' :
                          '-simd128'),
    threads,
    reason: [deviceReason, threadsReason, simdReason, memory64Reason].filter(Boolean).join(' '),
  };
}

export async function start(
    engine: Engine, backend: Backend, files: NamedBlob[], options: BackendOptions): Promise<void> {
  const folder = folderUrl('wasmUrl', options.wasmUrl || new URL('../wasm/', import.meta.url));
  const url = `${folder}/quern-${backend.build}`;
  const usesGpu = backend.device === 'webgpu';
  await engine.send({command: 'start', url, threads: backend.threads, usesGpu, files}, options);
}

/** The backend that `load` would try first. Nothing is downloaded. */
export async function chooseBackend(options: BackendOptions = {}): Promise<Backend> {
  const engine = new Engine();
  try {
    return backendOf(await makePlan(engine, options));
  } finally {
    engine.close();
  }
}
