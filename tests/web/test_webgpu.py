"""WebGPU. A software adapter is slow, so these have a file of their own."""

START = """
window.outcome = undefined;
quern.check({...watched, device: 'webgpu', defaultLimits: true, threads: 1})
    .then(report => outcome = report, error => outcome = {error: error.message});
"""


def test_the_conformance_suite_passes_within_the_default_limits(tab):
    tab.run(START)
    wait = "await new Promise(resolve => setTimeout(resolve, 1000)); return outcome;"
    report = tab.wait(lambda: tab.run(wait), seconds=1800)
    assert "error" not in report, report
    assert report["backend"]["device"] == "webgpu"
    assert report["failures"] == [] and report["failed"] == 0
    assert report["passed"] > 500, report["skips"]


def test_generating(tab, scripted):
    load = "window.model = await quern.load(given.url, {device: 'webgpu', contextTokens: 64});"
    assert tab.run(load + "return model.backend.device;", url=tab.serve("/m.gguf", scripted)) == "webgpu"
    assert tab.run("return textOf(model.chat(ask('?')));") == "Yes€!"
