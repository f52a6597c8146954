import pytest
from program import Program
from scripted_model import write_scripted
from tiny_models import write_llama


@pytest.fixture
def quern(build, tmp_path):
    return Program(build / "bin/quern", tmp_path / "empty cache")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("model") / "scripted.gguf")


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("llama") / "tiny.gguf")
