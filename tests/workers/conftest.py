import subprocess

import numpy as np
import pytest
from program import Program
from scripted_model import write_scripted
from tiny_models import VOCABULARY, write_quantised_llama
from workers import Worker

TOKENS = np.random.default_rng(2).integers(VOCABULARY, size=400).tolist()


@pytest.fixture
def quern(build, tmp_path):
    program = Program(build / "bin/quern", tmp_path / "empty cache")
    program.environment["QUERN_CACHE"] = str(tmp_path / "cache")
    return program


@pytest.fixture
def worker(build, quern, tmp_path):
    """worker(options...) starts one."""
    if not (build / "lib/quern/quern-remote.so").exists():
        pytest.skip("this build has no gRPC plugin")
    started = []

    def start(*options, **more):
        started.append(Worker(quern, tmp_path / "cache", *options, **more))
        return started[-1]

    yield start
    for each in started:
        each.kill()


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("model") / "scripted.gguf", noise=0.001)


@pytest.fixture(scope="session")
def tiny(build, tmp_path_factory):
    return write_quantised_llama(build / "bin/quern", tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def logits(quern, tmp_path):
    def run(model, *options, tokens=TOKENS, **more):
        quern(
            "logits",
            model,
            "--tokens",
            ",".join(map(str, tokens)),
            "-o",
            tmp_path / "y.npy",
            *options,
            **more,
        )
        return np.load(tmp_path / "y.npy")

    return run


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """Its file, and the worker's options for it. It is for the addresses that these tests listen on."""
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=quern "
    command += "-addext subjectAltName=IP:127.0.0.1,IP:10.77.0.2 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"]
