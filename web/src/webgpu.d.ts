// The part of WebGPU that gpu.ts uses. TypeScript's own library lacks it.

interface Navigator {
  readonly gpu?: {
    readonly wgslLanguageFeatures?: ReadonlySet<string>;
             requestAdapter(options: {powerPreference: string}): Promise<GPUAdapter|null>;
  };
}

interface GPULimits {
  readonly maxBufferSize: number;
  readonly maxStorageBufferBindingSize: number;
  readonly maxComputeInvocationsPerWorkgroup: number;
}

interface GPUAdapter {
  readonly features: ReadonlySet<string>;
  readonly limits: GPULimits;
  readonly info: {vendor: string; architecture: string; description: string; isFallbackAdapter?: boolean};
  requestDevice(options: {requiredFeatures?: string[]; requiredLimits?: Partial<GPULimits>}):
      Promise<GPUDevice>;
}

interface GPUBuffer {
  mapAsync(mode: number, offset: number, size: number): Promise<void>;
  getMappedRange(offset: number, size: number): ArrayBuffer;
  unmap(): void;
  destroy(): void;
}

interface GPUComputePassEncoder {
  setPipeline(pipeline: object): void;
  setBindGroup(index: number, group: object, offsets: number[]): void;
  dispatchWorkgroups(x: number, y: number): void;
  end(): void;
}

interface GPUCommandEncoder {
  beginComputePass(): GPUComputePassEncoder;
  copyBufferToBuffer(from: GPUBuffer, fromOffset: number, to: GPUBuffer, toOffset: number, size: number):
      void;
  finish(): object;
}

interface GPUDevice {
  readonly features: ReadonlySet<string>;
  readonly limits: GPULimits;
  readonly lost: Promise<{message: string}>;
  readonly queue: {
    submit(commands: object[]): void; writeBuffer(buffer: GPUBuffer, offset: number, data: Uint8Array): void;
    onSubmittedWorkDone(): Promise<void>;
  };
  createBuffer(options: {size: number; usage: number}): GPUBuffer;
  createBindGroupLayout(options: {entries: object[]}): object;
  createPipelineLayout(options: {bindGroupLayouts: object[]}): object;
  createBindGroup(options: {layout: object; entries: object[]}): object;
  createShaderModule(options: {code: string}): object;
  createComputePipelineAsync(options: {layout: object; compute: {module: object}}): Promise<object>;
  createCommandEncoder(): GPUCommandEncoder;
  pushErrorScope(filter: 'validation'|'out-of-memory'): void;
  popErrorScope(): Promise<{message: string}|null>;
  addEventListener(type: 'uncapturederror', listener: (event: {error: {message: string}}) => void): void;
  destroy(): void;
}

declare const GPUBufferUsage: Record<'MAP_READ'|'COPY_SRC'|'COPY_DST'|'UNIFORM'|'STORAGE', number>;
declare const GPUMapMode: {READ: number};
declare const GPUShaderStage: {COMPUTE: number};
