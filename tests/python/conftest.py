"""These tests use the package as its wheel installs it. QUERN_WHEEL names one that is already built."""

import fcntl
import importlib
import os
import sys
from pathlib import Path

import pytest
from platforms import output_of
from scripted_model import write_scripted
from wheels import build_wheel, pip_command


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """once(name, make) is a folder that `make` has filled, in whichever of pytest's processes asked first."""
    if os.environ.get("QUERN_SANITIZED"):
        pytest.skip("ASan must be linked into the program")
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if os.environ.get("PYTEST_XDIST_WORKER") else own

    def made(name, make):
        with open(shared / f"{name}.lock", "a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if os.fstat(lock.fileno()).st_size == 0:
                make(shared / name)
                lock.write("made")
        return shared / name

    return made


@pytest.fixture(scope="session")
def wheel(once):
    given = os.environ.get("QUERN_WHEEL")
    return Path(given).resolve() if given else next(once("wheel", build_wheel).glob("*.whl"))


@pytest.fixture(scope="session")
def venv(once, wheel):
    return once("venv здесь", lambda folder: output_of(*pip_command(folder, "--no-compile", wheel)))


@pytest.fixture(scope="session")
def quern(venv):
    sys.path.append(str(next(venv.glob("lib/python*/site-packages"))))
    return importlib.import_module("quern")


@pytest.fixture(scope="session")
def scripted_path(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("scripted") / "model.gguf")


@pytest.fixture
def scripted(quern, scripted_path):
    with quern.TextModel(scripted_path, threads=1) as model:
        yield model


@pytest.fixture(scope="session")
def speaker(quern, smollm2):
    return quern.TextModel(smollm2, threads=1)


@pytest.fixture(scope="session")
def encoder(quern, minilm):
    return quern.EmbeddingModel(minilm, threads=1)


@pytest.fixture(scope="session")
def whisper(quern, whisper_tiny):
    return quern.SpeechModel(whisper_tiny, threads=1)
