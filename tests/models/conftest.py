import os
import subprocess

import pytest
from program import Program
from tiny_models import quern_logits, write_llama


@pytest.fixture(scope="session")
def program(build):
    return build / "bin/quern"


@pytest.fixture
def quern(program, tmp_path):
    return Program(program, tmp_path)


@pytest.fixture
def logits(program, tmp_path):
    def run(model, tokens, *options, under=(), **variables):
        return quern_logits([*under, program], model, tokens, tmp_path, *options, env=os.environ | variables)

    return run


@pytest.fixture(scope="session")
def tiny(program, tmp_path_factory):
    """tiny(type) is the tiny Llama in that type."""
    folder = tmp_path_factory.mktemp("tiny")
    source = write_llama(folder / "f32.gguf")

    def converted(kind):
        path = folder / f"{kind}.gguf"
        if not path.exists():
            subprocess.run([program, "convert", source, "-o", path, "--type", kind], check=True)
        return path

    return converted
