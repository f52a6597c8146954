"""The examples, built against the installed package after it has been moved."""

import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest
import torch
from graph_api import Graph, Instance, Library, QuernError

ROOT = Path(__file__).resolve().parent.parent.parent
EXAMPLES = ROOT / "examples"

pytestmark = pytest.mark.unsanitized("ASan must be linked into the program")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def package(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def built(example, package, *settings):
    folder = package.parent / example
    strict = [
        "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON",
        f"-DCMAKE_PREFIX_PATH={package}",
    ]  # headers' warnings count
    run("cmake", "-S", EXAMPLES / example, "-B", folder, *strict, *settings)
    run("cmake", "--build", folder)
    return folder


WARNINGS = "-pedantic -Wall -Wextra -Wshadow -Werror"


@pytest.fixture(scope="module")
def keywords(package):
    return (
        built("custom_model", package, "-DCMAKE_CXX_STANDARD=17", f"-DCMAKE_CXX_FLAGS={WARNINGS}")
        / "keywords"
    )


@pytest.fixture(scope="module")
def with_backend(package):
    folder = built("backend", package, f"-DCMAKE_C_FLAGS=-std=c99 {WARNINGS}")
    (own,) = package.glob("lib*/quern")
    return os.environ | {"QUERN_BACKEND_PATH": f"{folder}{os.pathsep}{own}"}


def test_the_custom_model_agrees_with_pytorch(keywords, tmp_path):
    torch.manual_seed(1)
    model = runpy.run_path(EXAMPLES / "custom_model/model.py")["Keywords"]().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.05 * torch.randn_like(parameter)  # a new norm's gain and bias would hide a mistake
    model.save(tmp_path)
    clips = {tmp_path / f"{frames}.f32": torch.randn(frames, 40) for frames in (101, 1, 3000, 16)}
    for path, features in clips.items():
        features.numpy().tofile(path)
    result = run(keywords, tmp_path, *clips)
    got = torch.tensor([[float(word) for word in line.split()] for line in result.stdout.splitlines()])
    torch.testing.assert_close(got, torch.stack([model(clip) for clip in clips.values()]), rtol=1e-4, atol=0)
    assert result.stderr == ""


def test_the_custom_model_is_short_and_is_the_tutorial():
    source = (EXAMPLES / "custom_model/keywords.cpp").read_text()
    assert len(source.splitlines()) < 100
    tested = source + (ROOT / "tests/api/graph_test.cpp").read_text()
    lines = "\n".join(line.strip() for line in tested.splitlines())
    blocks = re.findall(r"```cpp\n(.*?)\n```", (ROOT / "docs/graphs.md").read_text(), re.DOTALL)
    assert len(blocks) > 3
    for block in blocks:
        assert "\n".join(line.strip() for line in block.splitlines()) in lines


def test_the_backend_runs_softmax_and_leaves_the_rest_to_the_cpu(build, with_backend, monkeypatch):
    monkeypatch.setenv("QUERN_BACKEND_PATH", with_backend["QUERN_BACKEND_PATH"])
    graph = Graph(Library(build))
    twice = graph.op("softmax", [graph.op("softmax", [graph.input([graph.symbol("rows"), 3, 37])])])
    graph.output(twice)
    x = 5 * torch.randn(4, 3, 37)
    torch.testing.assert_close(Instance(graph, "example", [9])(x, sizes=[4]), x.softmax(-1).softmax(-1))

    graph.output(graph.op("unary.tanh", [twice]))
    with pytest.raises(QuernError, match="device example cannot run .*unary.tanh"):
        Instance(graph, "example", [9])
    moved = [(each["op"], each["device"]) for each in graph.plan("example", [9])["fallbacks"]]
    assert moved == [("unary.tanh", "cpu")]
    got = Instance(graph, "example", [9], alone=False)(x, sizes=[4])[1]
    torch.testing.assert_close(got, x.softmax(-1).softmax(-1).tanh())


def test_the_backend_passes_the_conformance_suite(package, with_backend):
    report = run(package / "bin/quern", "check", "--device", "example", env=with_backend).stdout
    assert re.search(r"^example: [1-9]\d* passed, 0 failed, .* 1 of 1 kernels", report, re.MULTILINE)
