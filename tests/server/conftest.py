import functools
import warnings

import pytest
from program import Program
from scripted_model import write_scripted
from served import Served


@pytest.fixture(autouse=True)
def older_endpoints():
    """The client warns of each call of those that OpenAI itself is giving up."""
    warnings.filterwarnings("ignore", "deprecated$", DeprecationWarning)


@pytest.fixture(scope="session")
def quern(build, tmp_path_factory):
    return Program(build / "bin/quern", tmp_path_factory.mktemp("empty cache"), timeout=30)


@pytest.fixture(scope="session")
def serve(quern):
    return functools.partial(Served, quern)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("model") / "scripted.gguf")


@pytest.fixture(scope="session")
def noisy(tmp_path_factory):
    """Its replies depend on all of the prompt."""
    return write_scripted(tmp_path_factory.mktemp("model") / "noisy.gguf", noise=0.06)


@pytest.fixture(scope="module")
def server(serve, model):
    with serve(model, "-c", 256) as running:
        yield running


@pytest.fixture
def on_a_gpu(serve, build, tmp_path):
    """The server's `plug` is a file, whose presence makes the GPU fail."""

    def start(*arguments):
        plugins = f"{build / 'tests/plugins/gpu'}:{build / 'lib/quern'}"
        plug = tmp_path / "unplugged"
        variables = {"QUERN_BACKEND_PATH": plugins, "QUERN_TEST_UNPLUGGED": str(plug)}
        server = serve(*arguments, "--device", "gpu:0", **variables)
        server.plug = plug
        return server

    return start
