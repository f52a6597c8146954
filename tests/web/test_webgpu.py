"""The whole conformance suite on WebGPU. A software adapter is slow, so this has a file of its own."""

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
