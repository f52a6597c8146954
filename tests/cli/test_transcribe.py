"""`quern transcribe`: recordings as people have them, through Whisper; and the transcript's formats."""

import html
import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from marks import real_weights
from recordings import ffmpeg, spoken, wav_bytes
from tiny_parakeet import save_parakeet

RATE = 16000
SENTENCE = "Thank you very much for your help."  # whisper-tiny mishears much of what espeak-ng says
ENGLISH = ["--language", "en"]


def words(text):
    return re.findall(r"\w+", text.lower())


@pytest.fixture(scope="module")
def whisper(whisper_tiny):
    return f"{whisper_tiny}:q8_0"


@pytest.fixture(scope="module")
def clip():
    return wav_bytes(spoken(SENTENCE), RATE)


@pytest.mark.parametrize(
    "name, options",
    [
        ("studio.wav", "-f wav -ar 44100 -ac 2 -c:a pcm_s24le -write_bext 1 -metadata title=odd"),
        ("phone.wav", "-f wav -ar 8000 -c:a pcm_mulaw"),
        ("запись 録音.flac", "-f flac"),
        ("clip.ogg", "-f ogg -c:a libvorbis"),
        ("really an mp3.wav", "-f mp3 -ar 44100"),
        ("-", "-f wav"),
    ],
)
@real_weights
def test_every_form_of_a_clip_has_the_same_transcript(quern, whisper, clip, tmp_path, name, options):
    data = ffmpeg(clip, options, seekable=name != "-")
    (tmp_path / name).write_bytes(data)
    piped = data if name == "-" else None
    output, diagnostics = quern.run("transcribe", whisper, name, *ENGLISH, cwd=tmp_path, piped=piped)
    assert words(output) == words(SENTENCE)
    assert all(line.startswith(("device: ", "transcribing", "loading")) for line in diagnostics.splitlines())


@real_weights
def test_a_short_word_is_heard(quern, whisper):
    word = spoken("Hello.")[: RATE * 6 // 10]
    assert words(quern("transcribe", whisper, "-", piped=wav_bytes(word, RATE))) == ["hello"]


def test_silence_has_no_text(quern, whisper):
    output, diagnostics = quern.run("transcribe", whisper, "-", piped=wav_bytes(np.zeros(30 * RATE), RATE))
    assert output == "" and "no speech" in diagnostics


@real_weights
def test_speech_after_long_silence_keeps_its_time(quern, whisper):
    speech = spoken(SENTENCE)
    audio = wav_bytes(np.concatenate([np.zeros(75 * RATE), speech, np.zeros(RATE)]), RATE)
    transcript = json.loads(quern("transcribe", whisper, "-", "--format", "json", piped=audio))
    assert words(transcript["text"]) == words(SENTENCE) and transcript["language"] == "en"
    assert transcript["segments"][0]["start"] == pytest.approx(75, abs=1)
    assert transcript["segments"][-1]["end"] == pytest.approx(75 + len(speech) / RATE, abs=1.01)


@pytest.fixture(scope="module")
def rude(tmp_path_factory):
    """A model that says only what would break a subtitle file."""
    folder = tmp_path_factory.mktemp("rude")
    pieces = ["<i>", "&amp;", "-->", "x\n\n7\r\n", '"\\N', "{\\an8}", "é\x1b"]
    save_parakeet(folder, pieces + [f"▁{piece}" for piece in pieces])
    return folder


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "recording.wav"
    path.write_bytes(wav_bytes(np.resize(spoken(SENTENCE), 65 * RATE), RATE))
    return path


def test_text_stays_text_in_every_format(quern, rude, recording):
    txt, srt, vtt, whole = (
        quern("transcribe", rude, recording, "--format", f) for f in ["txt", "srt", "vtt", "json"]
    )
    segments = json.loads(whole)["segments"]
    lines = [re.sub(r"[\x00-\x1f]", " ", segment["text"]).strip() for segment in segments]
    assert all(piece in txt for piece in ["<i>", "&amp;", "-->", "x  7", "{\\an8}"])
    assert txt.splitlines() == lines

    def cues(text, point):
        clock = rf"(\d\d):(\d\d):(\d\d){point}(\d\d\d)"
        found = re.findall(rf"{clock} --> {clock}\n(.+)\n\n", text)
        times = np.array([cue[:8] for cue in found], float).reshape(-1, 2, 4) @ [3600, 60, 1, 0.001]
        assert times == pytest.approx(np.array([[segment["start"], segment["end"]] for segment in segments]))
        assert text.count("-->") == len(found)
        return [cue[8] for cue in found]

    assert vtt.startswith("WEBVTT\n\n") and "<" not in vtt
    assert [html.unescape(cue) for cue in cues(vtt, r"\.")] == lines
    assert [cue.replace("\u2060", "") for cue in cues(srt, ",")] == lines
    assert [int(cue.split("\n")[0]) for cue in srt.split("\n\n")[:-1]] == list(range(1, len(lines) + 1))
    assert not re.search(r"[<{\\](?!\u2060)", srt)


@pytest.mark.parametrize("name, expected", [("txt", ""), ("srt", ""), ("vtt", "WEBVTT\n\n")])
def test_an_empty_transcript_is_a_valid_file(quern, rude, name, expected):
    assert quern("transcribe", rude, "-", "--format", name, piped=wav_bytes([0] * RATE, RATE)) == expected


def test_an_output_files_name_picks_the_format_and_the_model_may_be_an_option(
    quern, rude, recording, tmp_path
):
    quern("transcribe", "-m", rude, recording, "-o", tmp_path / "talk.VTT")
    assert (tmp_path / "talk.VTT").read_text().startswith("WEBVTT")


def test_an_output_file_is_whole_or_untouched(quern, rude, recording, tmp_path):
    output = tmp_path / "out.txt"
    assert quern("transcribe", rude, "-f", recording, "-o", output) == ""
    expected = quern("transcribe", rude, recording)
    assert output.read_text() == expected
    assert "cut short" in quern.error(
        "transcribe", rude, "-", "-o", output, piped=recording.read_bytes()[:-999]
    )
    assert output.read_text() == expected and len(list(tmp_path.iterdir())) == 2
    assert "would be lost" in quern.error("transcribe", rude, recording, "-o", recording, status=2)
    with open("/dev/full", "wb") as full:
        assert "cannot write to standard output" in quern.error("transcribe", rude, recording, stdout=full)


def test_an_output_may_be_a_link_to_standard_output(quern, rude, recording, tmp_path):
    (tmp_path / "link").symlink_to("/dev/fd/1")
    with open(tmp_path / "captured", "wb") as captured:
        quern("transcribe", rude, recording, "-o", tmp_path / "link", stdout=captured)
    assert (tmp_path / "captured").read_text() == quern("transcribe", rude, recording)


@pytest.mark.unsanitized("the sanitizer holds on to freed memory")
@pytest.mark.parametrize("architecture", ["rude", "whisper"])
def test_memory_does_not_grow_with_a_recording(quern, request, architecture):
    speech = spoken(SENTENCE)
    hiss = np.random.default_rng(0).normal(0, 1e-3, 300 * RATE - len(speech))
    wav = wav_bytes(np.concatenate([speech, hiss]), RATE)
    process = quern.start("transcribe", request.getfixturevalue(architecture), "-", stdin=subprocess.PIPE)
    with ThreadPoolExecutor() as threads:
        output = threads.submit(process.stdout.read)
        peaks = []
        process.stdin.write(wav[:40] + b"\xff" * 4)
        for _ in range(5):
            process.stdin.write(wav[44:])
            peaks.append(
                int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
            )
        process.stdin.close()
        assert process.wait(120) == 0 and len(output.result().splitlines()) >= 5
    assert peaks[-1] - peaks[1] < 4096  # KiB; the 15 minutes between are 56,000 as floats


def test_segments_come_while_a_pipe_is_open_and_ctrl_c_ends_the_wait(quern, rude, recording):
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        process = quern.start("transcribe", rude, "-", stdin=reader)
        os.close(reader)
        pipe.write(recording.read_bytes()[: 2 * 31 * RATE])
        pipe.flush()
        assert process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "cancelled" in quern.finish(process, status=1)[1]


def test_mistakes_are_named(quern, rude, model, recording, tmp_path):
    assert "name a recording" in quern.error("transcribe", rude, status=2)
    assert "one recording" in quern.error("transcribe", rude, recording, recording, status=2)
    assert "txt, srt, vtt or json" in quern.error("transcribe", rude, recording, "--format", "doc", status=2)
    assert "absent.wav" in quern.error("transcribe", "not/downloaded", "absent.wav")
    assert "folder" in quern.error("transcribe", rude, tmp_path)
    assert "is empty" in quern.error("transcribe", rude, "-", "--format", "vtt", stdin=subprocess.DEVNULL)
    assert "not audio" in quern.error("transcribe", rude, rude / "config.json")
    assert "quern run" in quern.error("transcribe", model, recording)
    assert "quern transcribe" in quern.error("run", rude, "-p", "?")
