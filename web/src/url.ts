import {QuernError} from './error.js';

/** The address that an option gives, which may be relative to the page, without a final slash. */
export function folderUrl(option: string, value: string|URL): string {
  if (URL.canParse(value, location.href)) return new URL(value, location.href).href.replace(/\/+$/, '');
  throw new QuernError('invalid_argument', `${option} is "${value}", which is no URL: give a whole one`);
}
