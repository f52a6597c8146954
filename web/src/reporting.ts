import type {CallOptions} from './types.js';

export function warn(options: CallOptions, message: string): void {
  if (options.onWarning) {
    options.onWarning(message);
  } else {
    console.warn(`quern: ${message}`);
  }
}
