"""Finding a device, and what happens when it is missing, full or lost."""

import json
import os

import pytest
from program import Program

INTEGRATED, DISCRETE = 1, 2
VULKAN_1_0 = 1 << 22


def reason_in(report):
    [plugin] = [row for row in json.loads(report)["plugins"] if row["path"].endswith("quern-vulkan.so")]
    return plugin["reason"]


def test_no_driver_is_a_reason_and_the_cpu_runs(build, tmp_path, model):
    quern = Program(build / "bin/quern", tmp_path)
    reason = reason_in(quern("devices", "--json"))
    assert reason.startswith(("there is no Vulkan driver", "there is no Vulkan loader"))
    assert reason in quern.error("run", model, "-p", "?", "--device", "vulkan")
    output, diagnostics = quern.run("run", model, "-p", "?")
    assert output == "Yes€!" and "device: cpu" in diagnostics and "warning" not in diagnostics


def test_a_loader_that_does_not_load_is_a_reason(build, tmp_path):
    (tmp_path / "libvulkan.so.1").write_text("")
    quern = Program(build / "bin/quern", tmp_path)
    report = quern("devices", "--json", env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert "there is no Vulkan loader" in reason_in(report)


def test_an_old_driver_is_a_reason(on):
    assert "older than Vulkan 1.1" in reason_in(on(ODD_VERSION=VULKAN_1_0)("devices", "--json"))


def test_portability_drivers_are_asked_for(on):
    quern = on()
    quern("devices")
    assert set(quern.calls()["instance_flags"]) == {1}


@pytest.mark.parametrize(
    "driver, variables, first",
    [
        ("lavapipe", {}, "cpu"),
        ("lavapipe", {"ODD_TYPE": DISCRETE}, "vulkan:0"),
        ("lavapipe", {"ODD_TYPE": INTEGRATED}, "vulkan:0"),
        ("SwiftShader", {"ODD_TYPE": INTEGRATED}, "cpu"),
    ],
)
def test_only_a_strong_device_comes_before_the_cpu(on, driver, variables, first):
    assert json.loads(on(driver, **variables)("devices", "--json"))["devices"][0]["name"] == first


def test_the_tier_can_be_capped(on, model):
    quern = on(QUERN_VULKAN_TIER="simple")
    assert "matrix, capped at simple" in quern.run("run", model, "-p", "?", "--device", "vulkan")[1]


def test_an_unknown_tier_is_an_error(on, model):
    error = on(QUERN_VULKAN_TIER="fast").error("run", model, "-p", "?", "--device", "vulkan")
    assert "QUERN_VULKAN_TIER" in error and "simple, subgroup or matrix" in error


def test_running_out_of_memory_is_an_error(on, model):
    command = ["run", model, "-p", "?", "--device", "vulkan"]
    assert "out of memory" in on(ODD_ALLOCATION=1).error(*command)
    # That was in the self-test, and is not held against the kernels.
    on()(*command)
    assert "out of memory for the weights" in on(ODD_ALLOCATION=3 << 20).error(*command)


def test_a_lost_device_is_an_error_at_any_time(on, model):
    command = ["run", model, "-p", "a", "-n", "4", "--device", "vulkan"]
    quern = on(ODD_TYPE=DISCRETE, QUERN_CACHE=os.devnull)
    quern(*command)
    submissions = len(quern.calls()["last_submission"])
    for after in [0, submissions // 2, submissions - 8, submissions - 1]:
        quern.environment["ODD_LOST"] = str(after)
        assert "the GPU was lost" in quern.run(*command, status=1)[1]
