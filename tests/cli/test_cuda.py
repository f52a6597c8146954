"""The CUDA plugin where it finds no GPU. On one, `quern check` and `quern verify` are its tests."""

import ctypes
import json

import pytest


@pytest.fixture(autouse=True)
def plugin(build):
    if not (build / "lib/quern/quern-cuda.so").exists():
        pytest.skip("this build has no CUDA plugin")


@pytest.fixture
def reason():
    """Where there is a driver, conftest.py has hidden its GPUs."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver"
    return "no CUDA-capable device"


def test_devices_gives_the_reason(quern, reason):
    report = json.loads(quern("devices", "--json"))
    [cuda] = [plugin for plugin in report["plugins"] if plugin["path"].endswith("quern-cuda.so")]
    assert reason in cuda["reason"]
    assert [device["name"] for device in report["devices"]] == ["cpu", "reference"]


def test_a_model_runs_on_the_cpu_without_a_warning(quern, model):
    output, diagnostics = quern.run("run", model, "-p", "?")
    assert output == "Yes€!"
    assert "device: cpu" in diagnostics and "warning" not in diagnostics


def test_asking_for_cuda_is_an_error_with_the_reason(quern, model, reason):
    assert reason in quern.error("run", model, "-p", "?", "--device", "cuda")
