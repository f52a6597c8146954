import {messageOf, QuernError} from './error.js';

const sampleRate = 16000;

/** Mono samples at the models' rate. The browser decodes and resamples, off the page's thread. */
export async function decodeAudio(recording: Blob): Promise<Float32Array> {
  if (!(recording instanceof Blob)) {
    throw new QuernError('invalid_argument', 'the recording is neither a Blob nor a Float32Array: give one');
  }
  const name = recording instanceof File ? recording.name : 'the recording';
  if (typeof OfflineAudioContext === 'undefined') {
    throw new QuernError('unsupported', `cannot decode ${name} in a worker: give its samples instead`);
  }
  let decoded: AudioBuffer;
  try {
    decoded = await new OfflineAudioContext(1, 1, sampleRate).decodeAudioData(await recording.arrayBuffer());
  } catch (error) {
    throw new QuernError(
        'bad_file', `this browser cannot decode ${name} (${messageOf(error)}): use a WAV, MP3 or FLAC file`);
  }
  const mono = decoded.getChannelData(0);
  for (let channel = 1; channel < decoded.numberOfChannels; ++channel) {
    const other = decoded.getChannelData(channel);
    // A running mean, so that there is no second copy.
    for (let at = 0; at < mono.length; ++at) mono[at]! += (other[at]! - mono[at]!) / (channel + 1);
  }
  return mono;
}
