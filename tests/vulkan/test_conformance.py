"""`quern check` on lavapipe. The tiers run in turn, so each finds the shaders that the last one built."""

import json

import pytest
from marks import FEW_FORMATS
from spirv_rules import broken_rules

pytestmark = pytest.mark.unsanitized("the driver takes minutes over it")


def check(quern, *options):
    """The kernels that the device does not offer, when all the others have passed."""
    [device] = json.loads(quern("check", "--device", "vulkan", "--json", *options))["devices"]
    assert device["passed"] > 0 and not any(op["skipped"] or op["failed"] for op in device["ops"])
    return {skip["reason"].split()[0] for skip in device["skips"]}


TENSORS = {"matmul.tensors", "attention.tensors"}
MATRICES = {"matmul.matrices", "attention.matrices"}


def test_the_matrix_tier(on):
    assert check(on(), *FEW_FORMATS) == TENSORS


def test_the_subgroup_tier(on):
    assert check(on(QUERN_VULKAN_TIER="subgroup"), *FEW_FORMATS) == TENSORS | MATRICES


def test_the_simple_tier_within_its_rules(on):
    quern = on(QUERN_VULKAN_TIER="simple")
    assert check(quern) > TENSORS | MATRICES | {"matmul.rows.dot", "softmax.subgroup"}
    assert len(quern.shaders()) > 0 and not any(map(broken_rules, quern.shaders()))
    calls = quern.calls()
    assert max(calls["groups"]) <= 65535 and max(calls["bound_bytes"]) <= 128 << 20


@pytest.mark.parametrize("lanes", [4, 16])
def test_other_sizes_of_subgroup(on, lanes):
    quern = on(QUERN_VULKAN_TIER="subgroup", LP_NATIVE_VECTOR_WIDTH=32 * lanes)
    assert f"{32 * lanes} bits" in quern("devices")
    for op in ["softmax", "layer_norm", "reduce"]:
        assert check(quern, "--op", op) == set()
