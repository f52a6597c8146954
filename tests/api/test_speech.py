"""What the program does not use of the speech API."""

import subprocess

import numpy as np
from recordings import spoken, wav_bytes
from tiny_parakeet import save_parakeet


def test_samples_in_memory_from_two_threads_and_wrong_calls(build, tmp_path):
    save_parakeet(tmp_path)
    samples, rate = spoken("The weather is very nice today.").astype(np.float32), 22050
    command = [build / "bin/quern", "transcribe", tmp_path, "-"]
    expected = subprocess.check_output(command, input=wav_bytes(samples, rate, "<f4")).decode().split()
    output = subprocess.check_output(
        [build / "tests/speech_tool", tmp_path, str(rate)], input=samples.tobytes()
    )
    calls = {
        label: (status, text)
        for label, status, text in (line.split("|") for line in output.decode().splitlines())
    }

    assert calls.pop("other thread") == calls["plain"]
    status, text = calls.pop("plain")
    assert status == "0" and text.split() == expected and expected
    assert calls.pop("cancelled")[0] == "10"
    assert len(calls) == 8
    for label, (status, message) in calls.items():
        assert status == "1" and label in message
