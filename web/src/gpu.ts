// The browser's WebGPU, serving the requests of src/backends/webgpu/browser/driver.cpp.

import {messageOf, statusOfCode} from './error.js';

type Window = [buffer: number, offset: number, bytes: number];
type Action = ['dispatch', kernel: number, bindGroup: number, jobOffset: number, x: number, y: number]|
    ['copy', from: Window, to: Window]|['submit'];

interface Script {
  kernels: number[];
  bindGroups: (Window|null)[][];
  actions: Action[];
  jobBytes: number;
  results: Window|null;
}

export type GpuRequest = {
  gpu: 'describe'
}|{gpu: 'allocate', bytes: number, outbound: boolean, what: string}|
    {gpu: 'write' | 'read', id: number, offset: number}|{gpu: 'build', name: string, source: string}|
    ({gpu: 'record'}&Script)|{gpu: 'start' | 'free', id: number}|{gpu: 'poll', id: number, wait: boolean};

interface Block {
  buffer: GPUBuffer;
  mapped?: Uint8Array;
}

interface Replay {
  script: Script;
  pipelines: object[];
  bindGroups: object[];
  jobs: GPUBuffer;
  encoded?: object[]|undefined;
  hasRun?: true;
  running?: Promise<void>|undefined;
}

const jobBinding = 4;
// The browser holds a copy of each write until the device has taken it.
const mostUnsentBytes = 64 << 20;

class Failure extends Error {
  constructor(message: string, readonly code?: number) { super(message); }
}

export class Gpu {
  readonly description: string;
  readonly isSoftware: boolean;
  readonly #groupLayout: object;
  readonly #layout: object;
  readonly #filler: GPUBuffer;
  readonly #blocks = new Map<number, Block>();
  readonly #pipelines = new Map<number, Promise<object|Failure>>();
  readonly #replays = new Map<number, Replay>();
  #lastId = 0;
  #unsentBytes = 0;
  #fault = '';

  static async open(simpleTier: boolean): Promise<Gpu> {
    if (!navigator.gpu)
      throw new Error(
          isSecureContext ? 'this browser has no WebGPU' : 'WebGPU needs a page served over HTTPS');
    const adapter = await navigator.gpu.requestAdapter({powerPreference: 'high-performance'});
    if (!adapter) throw new Error('the browser offers no WebGPU adapter for this machine');
    const {maxBufferSize, maxStorageBufferBindingSize} = adapter.limits;
    const device = await adapter.requestDevice(simpleTier ? {} : {
      requiredFeatures: ['shader-f16', 'subgroups'].filter(name => adapter.features.has(name)),
      requiredLimits: {maxBufferSize, maxStorageBufferBindingSize},
    });
    return new Gpu(adapter, device, simpleTier);
  }

  private constructor(
      private readonly adapter: GPUAdapter, private readonly device: GPUDevice,
      private readonly simpleTier: boolean) {
    const {description, vendor, architecture, isFallbackAdapter} = adapter.info;
    this.description = description || `${vendor} ${architecture}`.trim() || 'a GPU';
    this.isSoftware = isFallbackAdapter ?? false;
    void device.lost.then(loss => this.#fault ||= `the device was lost: ${loss.message}`);
    device.addEventListener('uncapturederror', event => this.#fault ||= event.error.message);
    const types = ['read-only-storage', 'read-only-storage', 'read-only-storage', 'storage', 'uniform'];
    const entries = types.map((type, binding) => ({
                                binding,
                                visibility: GPUShaderStage.COMPUTE,
                                buffer: {type, hasDynamicOffset: binding === jobBinding}
                              }));
    this.#groupLayout = device.createBindGroupLayout({entries});
    this.#layout = device.createPipelineLayout({bindGroupLayouts: [this.#groupLayout]});
    this.#filler = device.createBuffer({size: 16, usage: GPUBufferUsage.STORAGE});
  }

  close(): void { this.device.destroy(); }

  async handle(request: GpuRequest, bytes: () => Uint8Array): Promise<unknown> {
    try {
      const reply = await this.#serve(request, bytes);
      if (!this.#fault) return reply ?? true;
    } catch (error) {
      if (error instanceof Failure) return {error: error.message, code: error.code};
      this.#fault ||= messageOf(error);
    }
    return {error: `WebGPU failed: ${this.#fault}; load the model again, or use the CPU`};
  }

  #serve(request: GpuRequest, bytes: () => Uint8Array): unknown {
    switch (request.gpu) {
      case 'describe': return this.#describe();
      case 'allocate': return this.#allocate(request.bytes, request.outbound, request.what);
      case 'write': return this.#write(this.#block(request.id).buffer, request.offset, bytes());
      case 'read': return this.#read(request.id, request.offset, bytes());
      case 'build': return this.#keep(this.#pipelines, this.#build(request.name, request.source));
      case 'record': return this.#record(request, bytes);
      case 'start': return this.#start(found(this.#replays, request.id));
      case 'poll': return this.#poll(found(this.#replays, request.id), request.wait);
      case 'free': return this.#free(request.id);
    }
  }

  #keep<T>(items: Map<number, T>, item: T): number {
    items.set(++this.#lastId, item);
    return this.#lastId;
  }

  #block(id: number): Block { return found(this.#blocks, id); }

  // A browser does not say what kind of GPU it has, but the limits tell a small one from the rest.
  #describe(): object {
    const language = navigator.gpu?.wgslLanguageFeatures;
    const most = this.adapter.limits;
    const isRoomy =
        most.maxComputeInvocationsPerWorkgroup >= 1024 && most.maxStorageBufferBindingSize >= 2 ** 30;
    return {
      description: this.description,
      f16: this.device.features.has('shader-f16'),
      subgroups: this.device.features.has('subgroups') && !!language?.has('subgroup_id'),
      dot: !this.simpleTier && !!language?.has('packed_4x8_integer_dot_product'),
      bindingBytes: this.device.limits.maxStorageBufferBindingSize,
      bufferBytes: this.device.limits.maxBufferSize,
      size: this.isSoftware ? 0 :
          isRoomy           ? 2 :
                              1,
    };
  }

  async #allocate(size: number, outbound: boolean, what: string): Promise<number> {
    const {COPY_DST, COPY_SRC, MAP_READ, STORAGE} = GPUBufferUsage;
    const failure = new Failure(`out of GPU memory for ${what}`, statusOfCode('out_of_memory'));
    if (size > this.device.limits.maxBufferSize) throw failure;
    this.device.pushErrorScope('out-of-memory');
    const buffer =
        this.device.createBuffer({size, usage: COPY_DST | (outbound ? MAP_READ : STORAGE | COPY_SRC)});
    if (await this.device.popErrorScope()) throw failure;
    return this.#keep(this.#blocks, {buffer});
  }

  // Browsers refuse a view of a heap past 2 GiB, so it gets a copy.
  async #write(buffer: GPUBuffer, offset: number, bytes: Uint8Array): Promise<void> {
    this.device.queue.writeBuffer(buffer, offset, bytes.slice());
    if ((this.#unsentBytes += bytes.length) < mostUnsentBytes) return;
    this.#unsentBytes = 0;
    await this.device.queue.onSubmittedWorkDone();
  }

  #read(id: number, offset: number, target: Uint8Array): void {
    const {mapped} = this.#block(id);
    if (!mapped) throw new Error('no run has left results');
    target.set(mapped.subarray(offset, offset + target.length));
  }

  // A shader that does not build is no fault of the device: a simpler one may.
  async #build(name: string, code: string): Promise<object|Failure> {
    this.device.pushErrorScope('validation');
    const module = this.device.createShaderModule({code});
    const refusal = this.device.popErrorScope();
    try {
      return await this.device.createComputePipelineAsync({layout: this.#layout, compute: {module}});
    } catch (error) {
      const reason = (await refusal.catch(() => null))?.message ?? messageOf(error);
      return new Failure(`the shader ${name} did not build (${reason})`, statusOfCode('unsupported'));
    }
  }

  async #record(script: Script, bytes: () => Uint8Array): Promise<number> {
    const pipelines = await Promise.all(script.kernels.map(id => found(this.#pipelines, id)));
    for (const pipeline of pipelines) {
      if (pipeline instanceof Failure) throw pipeline;
    }
    const jobs = this.device.createBuffer(
        {size: bytes().length, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST});
    await this.#write(jobs, 0, bytes());
    const resource = (window: Window|null): object => window ?
        {buffer: this.#block(window[0]).buffer, offset: window[1], size: window[2]} :
        {buffer: this.#filler};
    const bindGroups = script.bindGroups.map(windows => {
      const resources = [...windows.map(resource), {buffer: jobs, size: script.jobBytes}];
      const entries = resources.map((resource, binding) => ({binding, resource}));
      return this.device.createBindGroup({layout: this.#groupLayout, entries});
    });
    return this.#keep(this.#replays, {script, pipelines, bindGroups, jobs});
  }

  #encode({script, pipelines, bindGroups}: Replay): object[] {
    const finished: object[] = [];
    let encoder = this.device.createCommandEncoder();
    let pass: GPUComputePassEncoder|undefined;
    for (const action of script.actions) {
      if (action[0] === 'dispatch') {
        const [, kernel, bindGroup, jobOffset, x, y] = action;
        pass ??= encoder.beginComputePass();
        pass.setPipeline(pipelines[kernel]!);
        pass.setBindGroup(0, bindGroups[bindGroup]!, [jobOffset]);
        pass.dispatchWorkgroups(x, y);
        continue;
      }
      pass?.end();
      pass = undefined;
      if (action[0] === 'copy') {
        const [, from, to] = action;
        encoder.copyBufferToBuffer(
            this.#block(from[0]).buffer, from[1], this.#block(to[0]).buffer, to[1], to[2]);
      } else {
        finished.push(encoder.finish());
        encoder = this.device.createCommandEncoder();
      }
    }
    pass?.end();
    return [...finished, encoder.finish()];
  }

  #start(replay: Replay): void {
    const {results} = replay.script;
    const block = results && this.#block(results[0]);
    block?.buffer.unmap();
    for (const commands of replay.encoded ?? this.#encode(replay)) this.device.queue.submit([commands]);
    const done = block ? block.buffer.mapAsync(GPUMapMode.READ, 0, results[2]).then(() => {
      block.mapped = new Uint8Array(block.buffer.getMappedRange(0, results[2]));
    }) :
                         this.device.queue.onSubmittedWorkDone();
    replay.running =
        done.catch(error => this.#fault ||= messageOf(error)).then(() => replay.running = undefined);
    // What has run twice will run again, and is encoded while the device works.
    replay.encoded = replay.hasRun && this.#encode(replay);
    replay.hasRun = true;
  }

  async #poll(replay: Replay, wait: boolean): Promise<boolean> {
    if (wait) await replay.running;
    return !replay.running;
  }

  async #free(id: number): Promise<void> {
    await this.#replays.get(id)?.running;
    this.#replays.get(id)?.jobs.destroy();
    this.#blocks.get(id)?.buffer.destroy();
    for (const items of [this.#blocks, this.#pipelines, this.#replays]) items.delete(id);
  }
}

function found<T>(items: Map<number, T>, id: number): T {
  const item = items.get(id);
  if (item === undefined) throw new Error(`there is no object ${id}`);
  return item;
}
