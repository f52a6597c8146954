// In the order of quern_status, from 1.
const codes = [
  'invalid_argument',
  'not_found',
  'bad_file',
  'unsupported',
  'out_of_memory',
  'context_full',
  'io',
  'network',
  'device',
  'cancelled',
  'internal',
] as const;

export type ErrorCode = typeof codes[number];

/** Every failure but an abort, which gives its signal's reason. */
export class QuernError extends Error {
  override readonly name = 'QuernError';

  constructor(readonly code: ErrorCode, message: string) { super(message); }
}

export function codeOfStatus(status: number): ErrorCode { return codes[status - 1] ?? 'internal'; }
export function statusOfCode(code: ErrorCode): number { return codes.indexOf(code) + 1; }

/** Without a final full stop, so that it can go inside another message. */
export function messageOf(error: unknown): string {
  return (error instanceof Error ? error.message : String(error)).replace(/\.$/, '');
}
