// The package's whole public interface.

export {chooseBackend} from './backend.js';
export {listCache, removeFromCache} from './cache.js';
export {check} from './check.js';
export {type ErrorCode, QuernError} from './error.js';
export {load} from './load.js';
export type * from './types.js';
