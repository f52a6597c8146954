// The messages between an Engine and its worker. Each command ends in one result or one failure.

import type {ErrorCode} from './error.js';
import type {StopToken} from './stop.js';
import type {Progress, Segment} from './types.js';

export interface NamedBlob {
  name: string;
  data: Blob;
}

export interface GpuFacts {
  description: string;
  isSoftware: boolean;
}

export interface OpenGpu {
  command: 'open-gpu';
  simpleTier: boolean;
}

export interface Start {
  command: 'start';
  /** Of the module, without ".js" or ".wasm". */
  url: string;
  threads: number;
  usesGpu: boolean;
  files: NamedBlob[];
}

export interface Call {
  command: 'call';
  request: object;
  samples?: Float32Array;
  stop: StopToken;
}

export type Command = OpenGpu|Start|Call;

type Tagged<Name, Members> = Members&{event: Name};

export type Notice = Tagged<'warning', {message: string}>|Tagged<'progress', Progress>|
    Tagged<'token', {text: string}>|Tagged<'segment', Segment>;

export interface Result {
  event: 'result';
  value: unknown;
}

export interface Failure {
  event: 'failure';
  code: ErrorCode;
  message: string;
  /** The module stopped midway, so its state cannot be trusted. */
  isFatal: boolean;
}

export type Report = Notice|Result|Failure;

/** Where a model's files appear to the module. It is cut from messages. */
export const mountPoint = '/mounted';
