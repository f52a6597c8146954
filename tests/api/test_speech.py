"""What the program does not use of the speech API."""

import json
import subprocess

import numpy as np
import pytest
from marks import real_weights
from recordings import spoken, wav_bytes
from tiny_parakeet import save_parakeet


@pytest.mark.parametrize(
    "architecture",
    [
        "parakeet",
        pytest.param("whisper", marks=real_weights),
        pytest.param("whisper on a GPU", marks=real_weights),
    ],
)
def test_every_kind_of_audio_from_two_threads_and_wrong_calls(
    build, whisper_tiny, architecture, tmp_path, monkeypatch
):
    if architecture.endswith("GPU"):  # where a call takes over the caches of the one before
        monkeypatch.setenv("QUERN_BACKEND_PATH", f"{build}/tests/plugins/gpu:{build}/lib/quern")
    model, languages = tmp_path, set()
    if architecture == "parakeet":
        save_parakeet(model)
    else:
        model = whisper_tiny
        marks = json.loads((model / "generation_config.json").read_text())["lang_to_id"]
        languages = {mark.strip("<|>") for mark in marks}
    samples, rate = spoken("The weather is very nice today.").astype(np.float32), 17000
    recording = tmp_path / "recording"
    recording.write_bytes(wav_bytes(samples, rate, "<f4"))
    expected = subprocess.check_output([build / "bin/quern", "transcribe", model, recording]).decode().split()
    output = subprocess.check_output(
        [build / "tests/speech_tool", model, str(rate), recording], input=samples.tobytes(), cwd=tmp_path
    )
    calls = {
        label: (status, text)
        for label, status, text in (line.split("|") for line in output.decode().splitlines())
    }

    assert set(calls.pop("languages")[1].split()) == languages
    assert calls.pop("other thread") == calls.pop("bytes") == calls.pop("read") == calls["plain"]
    status, text = calls.pop("plain")
    assert status == "0" and text.split() == expected and expected
    assert calls.pop("cancelled")[0] == "10"
    status, message = calls.pop("failed read")
    assert status == "7" and "cannot read the upload" in message
    assert "cannot open -: No such file" in calls.pop("dash")[1]
    assert len(calls) == 10
    for label, (status, message) in calls.items():
        assert status == "1" and label in message
