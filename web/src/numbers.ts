// Checks of numeric options. JSON would turn NaN into null, and the module would round or wrap the rest.

import {QuernError} from './error.js';

type Options = Record<string, number|undefined>;

function requireEach(options: Options, isGood: (value: number) => boolean, wanted: string): void {
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || isGood(value)) continue;
    throw new QuernError('invalid_argument', `${name} is ${value}: give ${wanted}, or leave it out`);
  }
}

export function requireFinite(options: Options): void {
  requireEach(options, Number.isFinite, 'a finite number');
}

export function requireWhole(options: Options, least: number, most = 2 ** 31 - 1): void {
  const isGood = (value: number) => Number.isInteger(value) && value >= least && value <= most;
  requireEach(options, isGood, `a whole number from ${least} to ${most.toLocaleString('en')}`);
}
