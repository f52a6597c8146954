"""The native WebGPU plugin, which here runs on Vulkan. The browser's tests run the whole suite."""

import json

import pytest
from program import Program

pytestmark = pytest.mark.unsanitized("the driver takes minutes over it")

DISCRETE = 2
SUBGROUP_ARITHMETIC = 63


@pytest.fixture(autouse=True)
def plugin(build):
    if not (build / "lib/quern/quern-webgpu.so").exists():
        pytest.skip("this build has no WebGPU plugin")


@pytest.mark.parametrize("op", ["softmax", "top_k", "rope", "pool"])
def test_conformance(on, op):
    [device] = json.loads(on(plugin="webgpu")("check", "--device", "webgpu", "--op", op, "--json"))["devices"]
    assert device["passed"] > 0 and device["skipped"] == 0


@pytest.mark.parametrize("tier", ["simple", "subgroup"])
def test_logits(on, logits, tier):
    logits(on(plugin="webgpu", QUERN_WEBGPU_TIER=tier), "webgpu")


def test_a_wrong_kernel_fails_the_check(on):
    quern = on(plugin="webgpu", ODD_WRONG=SUBGROUP_ARITHMETIC)
    report = quern("check", "--device", "webgpu", "--op", "softmax", status=1)
    assert "the kernel softmax.subgroup failed its self-test" in report


def test_running_out_of_memory_is_an_error(on, model):
    error = on(plugin="webgpu", ODD_ALLOCATION=1).error("run", model, "-p", "?", "--device", "webgpu")
    assert "cannot open the WebGPU device" in error and "Not enough memory" in error


def test_vulkan_comes_first(on):
    devices = json.loads(on(plugin=None, ODD_TYPE=DISCRETE)("devices", "--json"))["devices"]
    assert [device["name"] for device in devices][:3] == ["vulkan:0", "webgpu:0", "cpu"]


def test_it_is_loaded_only_when_wanted_if_there_is_another_gpu(on, model):
    def instances(plugin):
        quern = on(plugin=plugin, ODD_TYPE=DISCRETE)
        assert quern("run", model, "-p", "?", "--device", "cpu") == "Yes€!"
        return len(quern.calls()["instance_flags"])

    assert instances(None) == instances("vulkan")
    assert "softmax" in on(plugin=None, ODD_TYPE=DISCRETE)("check", "--list", "--device", "webgpu")


def test_no_adapter_is_a_reason(build, tmp_path, model):
    quern = Program(build / "bin/quern", tmp_path)
    assert "wgpu-native finds no adapter" in quern.error("run", model, "-p", "?", "--device", "webgpu")
