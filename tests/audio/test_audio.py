"""Decoding, held to ffmpeg; resampling, to the tones themselves; spectrograms, to transformers."""

import os
import re
import shlex
import struct
import subprocess

import numpy as np
import pytest
from recordings import ffmpeg, wav_bytes
from tiny_models import relative_error

RATE = 16000
SECONDS = 6


def tones(rate, seconds=SECONDS):
    time = np.arange(round(rate * seconds)) / rate
    chord = sum(np.sin(2 * np.pi * hertz * time) for hertz in [220, 1234, 3001])
    return 0.2 * chord * np.sin(np.pi * time / seconds) ** 2


class Tool:
    def __init__(self, build, folder):
        self.path = build / "tests/audio_tool"
        self.file = folder / "a recording's запись.txt"

    def run(self, data, piped, command, *rest, **options):
        self.file.write_bytes(data)
        words = [self.path, command, "-" if piped else self.file, *map(str, rest)]
        return subprocess.run(words, input=data if piped else b"", capture_output=True, timeout=60, **options)

    def floats(self, data, command, *rest):
        return np.frombuffer(self.run(data, False, command, *rest, check=True).stdout, np.float32)

    def decode(self, data, piped=False, warning=None, **options):
        result = self.run(data, piped, "decode", RATE, **options)
        assert result.returncode == 0, result.stderr
        samples = np.frombuffer(result.stdout, np.float32)
        warnings = re.findall(r"warning: .*\n", result.stderr.decode())
        assert [warning in one for one in warnings] == ([True] if warning else []), warnings
        self.length = int(result.stderr.decode().replace("".join(warnings), ""))  # so no library has printed
        return samples

    def error(self, data, piped=False, **options):
        result = self.run(data, piped, "decode", RATE, **options)
        length, found, message = result.stderr.decode().partition("error: ")
        assert result.returncode == 1 and found and (length == "" or int(length)), result.stderr
        assert ("standard input" if piped else str(self.file)) in message
        return message


@pytest.fixture
def tool(build, tmp_path):
    return Tool(build, tmp_path)


@pytest.fixture(scope="module")
def source():
    noise = np.random.default_rng(0).normal(0, 0.02, RATE * SECONDS)  # so that no codec's file is tiny
    return wav_bytes(tones(RATE) + noise, RATE)


def by_ffmpeg(data):
    return np.frombuffer(ffmpeg(data, "-f f32le -rematrix_maxval 1 -ac 1"), np.float32)


FORMATS = {
    **{codec: f"-f wav -c:a pcm_{codec}" for codec in ["u8", "s16le", "s32le", "f64le", "mulaw", "alaw"]},
    "24-bit stereo": "-f wav -c:a pcm_s24le -ac 2 -write_bext 1 -metadata title=odd",
    "rf64": "-f wav -rf64 always",
    "adpcm": "-f wav -c:a adpcm_ms",
    "mp3": "-f mp3 -b:a 128k",
    "stereo mp3": "-f mp3 -ac 2 -q:a 2",
    "vorbis": "-f ogg -c:a libvorbis",
    **{name: f"-f {name}" for name in ["flac", "aiff", "caf", "au", "w64"]},
}


@pytest.mark.parametrize("options", FORMATS.values(), ids=FORMATS)
def test_a_format_is_read_from_a_file_or_a_pipe_and_refused_when_cut_short(tool, source, options):
    data = ffmpeg(source, options)
    samples, expected = tool.decode(data), by_ffmpeg(data)
    assert abs(len(samples) - RATE * SECONDS) <= (2048 if "adpcm" in options else 0)  # which pads a block
    assert tool.length == len(samples)
    assert relative_error(samples[: len(expected)], expected[: len(samples)]) < 1e-3
    assert np.array_equal(tool.decode(data, piped=True), samples)
    for piped in [False, True]:
        assert "is cut short" in tool.error(data[: len(data) * 2 // 3], piped)
    assert "cut short" in tool.error(data[:30])


@pytest.mark.parametrize(
    "options", ["-f wav", "-f wav -c:a pcm_f32le", "-f flac", "-f mp3 -q:a 0", "-f mp2", "-f au"]
)
def test_a_stream_with_no_length_is_read_to_its_end(tool, source, options):
    data = ffmpeg(source, options, seekable=False)
    expected = by_ffmpeg(data)
    for piped in [False, True]:
        samples = tool.decode(data, piped)
        assert len(samples) == len(expected) and relative_error(samples, expected) < 1e-3


def test_opus_is_read(tool):
    samples = tool.decode(ffmpeg(wav_bytes(tones(48000), 48000), "-f ogg -c:a libopus -b:a 128k"))
    assert relative_error(samples, tones(RATE)) < 0.1


def test_sphere_is_read(tool):
    samples = (tones(RATE) * 32768).astype("<i2")
    fields = (
        f"channel_count -i 1\nsample_count -i {len(samples)}\nsample_rate -i {RATE}\nsample_n_bytes -i 2\n"
    )
    data = f"NIST_1A\n   1024\n{fields}sample_byte_format -s2 01\nend_head\n".ljust(1024).encode()
    assert np.array_equal(tool.decode(data + samples.tobytes()), samples / 32768)
    assert "is cut short" in tool.error(data + samples[:-9].tobytes())


@pytest.mark.parametrize("whole, size", [(0, 0), (36, 0), (0x7FFFF024, 0x7FFFF000), (2**32 - 1, 2**32 - 1)])
def test_a_wav_with_placeholder_sizes_needs_no_temporary_file(tool, source, whole, size):
    data = source[:4] + struct.pack("<I", whole) + source[8:40] + struct.pack("<I", size) + source[44:]
    for piped in [False, True]:
        assert np.array_equal(tool.decode(data, piped, env={"TMPDIR": "/absent"}), tool.decode(source))


def test_a_copied_pipe_leaves_nothing_behind(tool, source, tmp_path):
    data = ffmpeg(source, "-f flac")
    assert "TMPDIR" in tool.error(data, piped=True, env={"TMPDIR": "/absent"})
    tool.decode(data, piped=True, env={"TMPDIR": str(tmp_path)})
    assert list(tmp_path.iterdir()) == [tool.file]


def test_a_named_pipe_is_read(tool, source, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(
        [tool.path, "decode", tmp_path / "pipe", str(RATE)], stdout=subprocess.PIPE
    ) as reader:
        (tmp_path / "pipe").write_bytes(ffmpeg(source, "-f aiff"))
        assert len(reader.communicate(timeout=60)[0]) == 4 * RATE * SECONDS


@pytest.mark.parametrize("piped", [False, True])
def test_chunks_and_tags_change_nothing(tool, source, piped):
    for chunk in [b"JUNK\3\0\0\0abc\0", b"JUNK\3\0\0\0abc", b"JUNK\0\0\2\0" + bytes(1 << 17)]:
        data = source[:36] + chunk + source[36:] + b"LIST\4\0\0\0INFO" + chunk + bytes(999)
        assert np.array_equal(tool.decode(data, piped), tool.decode(source))
    large_tag = b"ID3\3\0\0\0\x10\0\0" + bytes(1 << 18)
    for options, padding in [("-f mp3 -id3v2_version 0", bytes(999)), ("-f flac", b"")]:
        data = ffmpeg(source, options)
        tagged = large_tag + padding + data + b"TAG" + bytes(125)
        assert np.array_equal(tool.decode(tagged, piped), tool.decode(data))


def test_joined_files_are_read_whole_or_refused(tool, source):
    mp3 = ffmpeg(source, "-f mp3")
    assert len(tool.decode(mp3 + mp3)) >= 2 * RATE * SECONDS
    assert "changes from 16000 to 44100 Hz" in tool.error(mp3 + ffmpeg(source, "-f mp3 -ar 44100"))
    for options in ["-f ogg -c:a libvorbis", "-f ogg -c:a libvorbis -fflags +bitexact"]:  # one serial number
        assert "several Ogg streams" in tool.error(ffmpeg(source, options) + ffmpeg(source, options))


@pytest.mark.parametrize("name", ["s16le", "rf64", "adpcm", "flac", "aiff", "caf", "au", "w64"])
def test_joined_files_with_a_length_are_refused(tool, source, name):
    data = ffmpeg(source, FORMATS[name])
    for piped in [False, True]:
        assert "several files joined" in tool.error(data + data, piped)


@pytest.mark.parametrize("codec", ["libvorbis", "libopus"])
def test_an_ogg_file_loses_nothing_in_silence(tool, source, codec):
    data = ffmpeg(source, f"-f ogg -c:a {codec}")
    whole = tool.decode(data)
    pages = [found.start() for found in re.finditer(b"OggS\0", data)]
    inside = pages[4] + 999
    assert "damaged or missing page" in tool.error(data[:inside] + bytes(9) + data[inside + 9 :])
    assert "damaged or missing page" in tool.error(data[: pages[4]] + data[pages[5] :])
    start = tool.decode(data[: pages[5]], warning="may be cut short")
    assert 2 * RATE < len(start) < len(whole) and relative_error(start[:RATE], whole[:RATE]) < 1e-6
    assert np.array_equal(tool.decode(data + b"TAG" + bytes(125)), whole)
    tuned_in_late = data[: pages[2]] + data[pages[4] :]
    assert len(tool.decode(tuned_in_late)) == pytest.approx(len(whole) - 2 * RATE, abs=RATE / 5)


def test_sound_after_a_stale_size_is_read_or_reported(tool, source):
    size = 2 * RATE
    stale = source[:4] + struct.pack("<I", 36 + size) + source[8:40] + struct.pack("<I", size) + source[44:]
    assert np.array_equal(tool.decode(stale, warning="read as sound too"), tool.decode(source))
    assert len(tool.decode(stale, piped=True, warning="give it as a file")) == RATE
    for name in ["adpcm", "aiff", "au", "w64"]:
        data = ffmpeg(source, FORMATS[name])
        longer = tool.decode(data + source[44:], warning="the rest is not read")
        assert np.array_equal(longer[: RATE * SECONDS], tool.decode(data)[: RATE * SECONDS])


@pytest.mark.parametrize("name", ["s16le", "flac", "stereo mp3"])
def test_channels_that_cancel_are_heard(tool, name):
    data = ffmpeg(wav_bytes(np.c_[tones(RATE), -tones(RATE)], RATE), FORMATS[name])
    assert relative_error(tool.decode(data, warning="cancel each other"), tones(RATE)) < 0.05


def test_floats_may_peak_over_one(tool):
    assert relative_error(tool.decode(wav_bytes(10 * tones(RATE), RATE, "<f4")), 10 * tones(RATE)) < 1e-6


def test_damage_is_skipped_in_mp3_and_reported_in_flac(tool, source):
    def damaged(options):
        data = ffmpeg(source, options)
        return data[: len(data) // 2] + bytes(200) + data[len(data) // 2 + 200 :]

    assert len(tool.decode(damaged("-f mp3"))) == pytest.approx(RATE * SECONDS, abs=2400)
    assert "damaged" in tool.error(damaged("-f flac"))
    data = ffmpeg(source, "-f mp3 -write_xing 0")
    holed = data[:6000] + bytes(3000) + data[9000:]
    assert len(tool.decode(holed, warning="later times are early")) < RATE * (SECONDS - 0.5)


@pytest.mark.parametrize("rate, channels", [(8000, 1), (11025, 2), (44100, 6), (192000, 1), (16001, 40)])
def test_any_rate_and_channel_count_keeps_the_signal_and_its_times(tool, rate, channels):
    frames = np.zeros((rate, channels))
    frames[:, -1] = tones(rate, 1) * channels
    if rate > 20000:
        frames[:, 0] += 0.2 * np.sin(2 * np.pi * 9000 * np.arange(rate) / rate) * np.hanning(rate)
    assert relative_error(tool.decode(wav_bytes(frames, rate, "<f4")), tones(RATE, 1)) < 1e-4


@pytest.mark.parametrize(
    "options, name",
    [
        ("-f ipod", "M4A"),
        ("-f webm", "WebM"),
        ("-f adts -write_id3v2 1", "AAC"),
        ("-f asf", "WMA"),
        ("-f mpegts", "transport stream"),
        ("-f ogg -c:a flac", "FLAC in Ogg"),
        ("-f wav -c:a libmp3lame", "MP3 inside WAV"),
    ],
)
def test_another_format_is_named_with_a_command_that_works(tool, source, tmp_path, options, name):
    message = tool.error(ffmpeg(source, options))
    assert name in message
    subprocess.run(shlex.split(message[message.index("ffmpeg -i") :]), cwd=tmp_path, check=True, input=b"")
    assert len(tool.decode((tmp_path / "converted.wav").read_bytes())) > RATE * (SECONDS - 1)


REFUSALS = {
    "is empty": b"",
    "is AMR": b"#!AMR\n" + bytes(99),
    "is a web page": b"<!DOCTYPE html><html>",
    "is a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "is not audio": np.random.default_rng(0).bytes(1 << 18),
    "holds no samples": wav_bytes([], RATE),
    "sample rate of 7 Hz": wav_bytes([0] * 99, 7),
    "sample nan at 1.000 seconds": wav_bytes([0] * RATE + [np.nan], RATE, "<f4"),
    "divide them by 32768": wav_bytes(32768 * tones(RATE), RATE, "<f4"),
    "sample -inf at 0.000 seconds": wav_bytes([-np.inf], 44100, "<f4"),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_what_is_no_recording_is_refused(tool, words):
    assert words in tool.error(REFUSALS[words]) and words in tool.error(REFUSALS[words], piped=True)


def test_clips_cover_the_recording_and_end_in_pauses(tool):
    rate, pauses = 1000, [3, 22, 40, 67]
    samples = np.random.default_rng(0).normal(0, 0.1, 97 * rate - 300)
    for second in pauses:
        samples[second * rate - 250 : second * rate + 250] *= 0.01
    starts, lengths, silent = tool.floats(wav_bytes(samples, rate), "clips", rate).reshape(-1, 3).T
    assert starts / rate == pytest.approx([0, *pauses[1:]], abs=0.06)
    assert list(np.cumsum(lengths)) == [*starts[1:], len(samples)] and not silent.any()


@pytest.mark.parametrize("hum", [0, 0.001])
def test_a_long_lull_is_set_apart_and_is_silent_only_if_it_holds_nothing(tool, hum):
    rate, samples = 1000, np.full(99000, float(hum))
    for first, last in [(35.1, 38), (39.5, 41), (43.1, 45), (95, 96)]:
        samples[round(first * rate) : round(last * rate)] = 0.1
    starts, lengths, silent = tool.floats(wav_bytes(samples, rate), "clips", rate).reshape(-1, 3).T / rate
    loud = np.array([part.max() == 0.1 for part in np.split(samples, np.rint(starts[1:] * rate).astype(int))])
    assert np.array_equal(silent > 0, ~loud & (hum == 0))
    assert np.c_[starts, starts + lengths][loud] == pytest.approx(
        np.array([[34.85, 41.25], [42.85, 45.25], [94.75, 96.25]])
    )
    assert lengths.sum() == pytest.approx(99)


@pytest.mark.parametrize("fft, bands, periodic", [(400, 80, True), (400, 128, True), (512, 80, False)])
def test_spectrograms_match_transformers(tool, source, fft, bands, periodic):
    from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

    filters = mel_filter_bank(fft // 2 + 1, bands, 0, RATE / 2, RATE, norm="slaney", mel_scale="slaney")
    window = window_function(400, "hann", periodic=periodic, frame_length=fft)
    expected = spectrogram(tool.decode(source), window, fft, 160, power=2, center=False, mel_filters=filters)
    one, three = (tool.floats(source, "mel", fft, 400, bands, int(periodic), threads) for threads in [1, 3])
    np.testing.assert_allclose(one.reshape(-1, bands), expected.T, rtol=1e-3, atol=1e-8)
    assert np.array_equal(one, three)


def test_a_file_without_a_sample_is_not_sent_to_ffmpeg(tool):
    message = tool.error(b"RIFF\x00\x10\x00\x00WAVE")
    assert "ends before its first sample" in message and "ffmpeg" not in message
