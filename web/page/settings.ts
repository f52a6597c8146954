// The settings' fields, as options. An empty field leaves the choice to the package.

import type {BackendOptions, LoadOptions} from '../src/index.js';

import {byId} from './dom.js';

const textIn = (id: string) => byId<HTMLInputElement>(id).value.trim() || undefined;
const numberIn = (id: string) => textIn(id) === undefined ? undefined : Number(textIn(id));

export function backendSettings(): BackendOptions {
  return {device: textIn('device') as BackendOptions['device'], threads: numberIn('threads')};
}

export function loadSettings(): LoadOptions {
  return {...backendSettings(), contextTokens: numberIn('context'), hubUrl: textIn('hub')};
}

export function temperatureSetting(): number|undefined { return numberIn('temperature'); }
