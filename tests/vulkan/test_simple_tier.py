"""The simple tier on SwiftShader, which has no 8- or 16-bit numbers, and its rules."""

import json
import struct

import pytest
from marks import FEW_FORMATS
from spirv_rules import broken_rules

pytestmark = pytest.mark.unsanitized("the driver takes minutes over it")


# The browser's tests run these shaders' whole suite on this driver.
@pytest.mark.parametrize(
    "part", [["--op", op, *FEW_FORMATS] for op in ["gather", "kv_write"]] if FEW_FORMATS else [[]]
)
def test_the_suite_passes(on, part):
    quern = on("SwiftShader", QUERN_VULKAN_TIER="simple")
    [device] = json.loads(quern("check", "--device", "vulkan", "--json", *part))["devices"]
    assert device["passed"] > 0 and not any(op["skipped"] for op in device["ops"])
    assert len(quern.shaders()) > 0 and not any(map(broken_rules, quern.shaders()))


def test_a_model_runs(on, logits):
    logits(on("SwiftShader", QUERN_VULKAN_TIER="simple"))


def test_other_tiers_break_the_rules(on, model):
    quern = on()
    quern("run", model, "-p", "?", "--device", "vulkan")
    assert {"capabilities", "32 bits", "array sizes"} <= set().union(*map(broken_rules, quern.shaders()))


@pytest.mark.parametrize(
    "rule, words, changed",
    [
        ("workgroup", [17, 128, 1, 1], [17, 128, 2, 1]),
        ("bindings", [33, 3], [33, 4]),
        ("push constants", [35, 8], [35, 128]),
        ("shared memory", [576], [1024]),
    ],
)
def test_a_planted_fault_breaks_its_rule(on, model, rule, words, changed):
    quern = on(QUERN_VULKAN_TIER="simple")
    quern("run", model, "-p", "?", "--device", "vulkan")
    before, after = (struct.pack(f"<{len(each)}I", *each) for each in [words, changed])
    assert any(rule in broken_rules(code.replace(before, after)) for code in quern.shaders())
