"""Bad input gets an error that names it."""

import copy
import os
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from wheels import ROOT


def test_the_codes_are_the_librarys(quern):
    header = (ROOT / "include/quern/quern.h").read_text().partition("} quern_status")[0]
    statuses = re.findall(r"QUERN_(\w+) = ([1-9]\d*)", header)
    assert len(statuses) > 10
    for name, status in statuses:
        assert name.lower() in {(code := quern._errors.error_for(int(status), "").code), f"{code}_error"}


def test_a_failure_to_load(quern, scripted_path, minilm, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    damaged = tmp_path / os.fsdecode(b"\xff.gguf")
    damaged.write_bytes(scripted_path.read_bytes()[:100_000])
    for name, options, code, words in [
        (Path("owner/name"), {}, "not_found", os.getcwd()),
        (damaged, {}, "bad_file", "cut short"),
        (f"{scripted_path}\0more", {}, "invalid_argument", "zero character"),
        (minilm, {}, "unsupported", "embed"),
        (scripted_path, {"device": "abacus"}, "device", "abacus"),
        (scripted_path, {"threads": 0}, "invalid_argument", "threads is 0"),
        (scripted_path, {"cache_type": "q1"}, "invalid_argument", "q1"),
        (scripted_path, {"context_tokens": 2**40}, "invalid_argument", "context_tokens"),
    ]:
        with pytest.raises(quern.QuernError, match=re.escape(words)) as failure:
            quern.TextModel(name, **options)
        again = pickle.loads(pickle.dumps(failure.value))
        assert (again.code, str(again)) == (code, str(failure.value))
    with pytest.raises(TypeError, match="no option devise"):
        quern.SpeechModel(scripted_path, devise="cpu")
    with pytest.raises(quern.QuernError, match="pooling is 'max'"):
        quern.EmbeddingModel(minilm, pooling="max")


def test_bad_arguments_leave_a_model_usable(quern, scripted):
    refused = quern.QuernError
    for kind, words, call in [
        (refused, "max_tokens is 0", lambda: scripted.chat("?", max_tokens=0)),
        (refused, "temperature", lambda: scripted.chat("?", temperature=-1)),
        (refused, "top_p is nan", lambda: scripted.chat("?", top_p=float("nan"))),
        (refused, "seed", lambda: scripted.chat("?", seed=2**64)),
        (refused, "stop holds a zero", lambda: scripted.chat("?", stop="a\0b")),
        (refused, "context holds 4096", lambda: scripted.complete("a" * 5000)),
        (refused, "token 9999", lambda: scripted.complete([9999])),
        (refused, "9999", lambda: scripted.logits([9999])),
        (refused, "no token 9999", lambda: scripted.detokenize([9999])),
        (refused, "no tokens", lambda: scripted.logits([])),
        (refused, "message", lambda: scripted.chat(["?"])),
        (refused, "uniqueItems", lambda: scripted.chat("?", json_schema={"uniqueItems": True})),
        (TypeError, "no option temp:", lambda: scripted.chat("?", temp=0)),
        (TypeError, "top_k must be an int, not float", lambda: scripted.chat("?", top_k=1.5)),
        (TypeError, "prompt must be token ids, not bytes", lambda: scripted.complete(b"?")),
        (TypeError, "cannot be copied", lambda: copy.copy(scripted)),
        (UnicodeEncodeError, "surrogate", lambda: scripted.chat("\ud800")),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert scripted.chat("?").text == "Yes€!"
    assert scripted.detokenize(scripted.tokenize("a\0b")) == "a\0b"


def test_bad_audio(quern, whisper, tmp_path):
    silence, rate = np.zeros(1600), {"sample_rate": 16000}
    for audio, options, words in [
        (tmp_path / "absent.wav", {}, "absent.wav"),
        (b"", {}, "empty"),
        (b"no recording" * 100, {}, "the audio"),
        (b"", rate, "leave sample_rate out"),
        (silence[:0], rate, "no samples"),
        (silence, {}, "give sample_rate"),
        (silence.astype(np.int16), rate, "int16"),
        (silence.reshape(-1, 2), rate, "one channel"),
        (silence, rate | {"language": "Elvish"}, "lvish"),
    ]:
        with pytest.raises(quern.QuernError, match=words):
            whisper.transcribe(audio, **options)
    assert whisper.transcribe(silence, **rate) == quern.Transcript("", [])


def test_a_warning_points_at_the_caller_and_can_be_an_error(quern, scripted_path):
    with pytest.warns(quern.QuernWarning, match="no pooling") as heard:
        quern.EmbeddingModel(scripted_path)
    assert heard[0].filename == __file__
    with warnings.catch_warnings(action="error"), pytest.raises(quern.QuernWarning):
        quern.EmbeddingModel(scripted_path)


def test_the_options_for_gpus_arrive(quern, venv, build, scripted_path, monkeypatch):
    plugins = Path(quern.__file__).parent / "lib/quern"
    monkeypatch.setenv("QUERN_BACKEND_PATH", f"{build}/tests/plugins/gpu:{plugins}")
    gpu = quern.TextModel(scripted_path).device
    assert gpu.name != "cpu" and gpu.name in [device.name for device in quern.devices()]
    assert quern.TextModel(scripted_path, gpu_layers=0).device.name == "cpu"
    with pytest.raises(quern.QuernError) as failure:
        quern.TextModel(scripted_path, gpu_layers=-1, gpu_memory=1000)
    assert failure.value.code == "out_of_memory"
