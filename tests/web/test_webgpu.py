"""WebGPU. A software adapter takes seconds over each shader, so these have a file of their own."""

import pytest
from marks import FEW_FORMATS

START = """
window.outcome = undefined;
quern.check({...watched, device: 'webgpu', threads: 1, ...given})
    .then(report => outcome = report, error => outcome = {error: error.message});
"""


def check(tab, **options):
    tab.run(START, **options)
    wait = "await new Promise(resolve => setTimeout(resolve, 1000)); return outcome;"
    report = tab.wait(lambda: tab.run(wait), seconds=1800)
    assert "error" not in report, report
    assert report["backend"]["device"] == "webgpu"
    assert report["failures"] == [] and report["failed"] == 0
    assert report["passed"] > 0 and not any(op["skipped"] for op in report["ops"]), report["skips"]
    return {skip["reason"].split()[0] for skip in report["skips"]}


def test_the_conformance_suite_passes_within_the_default_limits(tab):
    formats = {"formats": FEW_FORMATS[1].split(",")} if FEW_FORMATS else {}
    assert check(tab, simpleTier=True, **formats) >= {
        "softmax.subgroup",
        "matmul.rows.dot",
        "matmul.tiles.f16",
    }


@pytest.mark.parametrize("op", ["softmax", "layer_norm"])
def test_subgroups_are_used_where_they_are_offered(tab, op):
    assert check(tab, op=op) == set()


def test_generating(tab, scripted):
    load = "window.model = await quern.load(given.url, {device: 'webgpu', contextTokens: 64});"
    assert tab.run(load + "return model.backend.device;", url=tab.serve("/m.gguf", scripted)) == "webgpu"
    assert tab.run("return textOf(model.chat(ask('?')));") == "Yes€!"
