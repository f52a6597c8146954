"""Recordings for tests: speech from espeak-ng, and other formats from ffmpeg."""

import functools
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np


def wav_bytes(frames, rate, dtype="<i2"):
    """`frames` is [samples] or [samples, channels], from -1 to 1."""
    frames = np.asarray(frames, np.float64)
    channels = frames.shape[1] if frames.ndim == 2 else 1
    floats, size = np.dtype(dtype).kind == "f", np.dtype(dtype).itemsize
    data = (frames if floats else np.round(frames * 32767)).astype(dtype).tobytes()
    frame = channels * size
    layout = struct.pack("<IHHIIHH", 16, 3 if floats else 1, channels, rate, rate * frame, frame, 8 * size)
    body = b"WAVEfmt " + layout + b"data" + struct.pack("<I", len(data)) + data
    return b"RIFF" + struct.pack("<I", len(body)) + body


def ffmpeg(data, options, seekable=True):
    """Unless its output is seekable, ffmpeg cannot write lengths into the header."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in"), Path(folder, "out")
        source.write_bytes(data)
        words = ["ffmpeg", "-v", "error", "-nostdin", "-i", source, *options.split()]
        piped = subprocess.check_output([*words, target if seekable else "-"])
        return target.read_bytes() if seekable else piped


@functools.cache
def spoken(text, voice="en-us"):
    """Samples at 16 kHz."""
    wav = subprocess.check_output(["espeak-ng", "-v", voice, "-s", "150", "--stdout", text])
    return np.frombuffer(ffmpeg(wav, "-f f32le -ar 16000 -af volume=0.7"), np.float32).copy()
