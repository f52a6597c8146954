import {backendOf, makePlan, start} from './backend.js';
import {Engine} from './engine.js';
import type {CheckOptions, CheckReport} from './types.js';

/** Runs the conformance suite, in a worker of its own. A wrong result is no error: it counts in `failed`. */
export async function check(options: CheckOptions = {}): Promise<CheckReport> {
  const engine = new Engine();
  try {
    const backend = backendOf(await makePlan(engine, options));
    await start(engine, backend, [], options);
    const request = {
      op: 'check',
      device: backend.device,
      threads: backend.threads,
      only: options.op,
      formats: options.formats?.join(',')
    };
    const {devices} = await engine.call<{devices: [CheckReport]}>(request, options);
    const {passed, failed, skipped, ops, formats, failures, skips} = devices[0];
    return {backend, passed, failed, skipped, ops, formats, failures, skips};
  } finally {
    engine.close();
  }
}
