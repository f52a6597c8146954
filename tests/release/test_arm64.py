"""The arm64 build under qemu, as processors that fault on the instructions they lack.

An archive gets the whole of `check`, and a build folder a part that is quick.
"""

import json
import os

import pytest
from platforms import SYSROOT, Under

VARIANTS = {"cortex-a53": "neon", "neoverse-n1": "dotprod", "max": "i8mm"}
PARTS = (
    [[]] if "QUERN_ARCHIVE" in os.environ else [["--op", "matmul", "--formats", "q4_k"], ["--op", "softmax"]]
)


@pytest.fixture(params=VARIANTS)
def processor(request):
    return request.param


@pytest.fixture
def quern(build, processor, tmp_path):
    # qemu's usual way to sign pointers would take most of its time.
    model = "max,pauth-impdef=on" if processor == "max" else processor
    return Under(["qemu-aarch64", "-L", SYSROOT, "-cpu", model], build / "bin/quern", tmp_path, timeout=3600)


def test_the_right_variant_loads_and_generates(quern, processor, model):
    assert json.loads(quern("devices", "--json"))["devices"][0]["variant"] == VARIANTS[processor]
    assert quern("run", model, "-p", "?", "-c", 64) == "Yes€!"


@pytest.mark.parametrize("part", PARTS, ids=" ".join)
def test_check_passes(quern, processor, part):
    assert VARIANTS[processor] in quern("check", "--device", "cpu", *part)
