"""Fixtures for all Python tests. QUERN_BUILD names the build folder under test."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# The tests expect the CPU to be the best device. A real GPU is held to `quern check` and `quern verify`.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["VK_DRIVER_FILES"] = os.environ["VK_ICD_FILENAMES"] = os.devnull


def pytest_runtest_setup(item):
    mark = item.get_closest_marker("unsanitized")
    if mark and os.environ.get("QUERN_SANITIZED"):
        pytest.skip(mark.args[0])


def hub_folder(name):
    from huggingface_hub import snapshot_download

    files = ["*.json", "merges.txt", "model.safetensors"]
    return Path(snapshot_download(name, allow_patterns=files, ignore_patterns=["onnx/*"]))


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("QUERN_BUILD", ROOT / "build/test")).resolve()


@pytest.fixture(scope="session")
def smollm2():
    return hub_folder("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def gpt2():
    return hub_folder("openai-community/gpt2")


@pytest.fixture(scope="session")
def whisper_tiny():
    return hub_folder("openai/whisper-tiny")


@pytest.fixture(scope="session")
def minilm():
    return hub_folder("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture(scope="session")
def resnet18():
    return hub_folder("timm/resnet18.a1_in1k")
