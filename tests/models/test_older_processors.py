"""One build on processors that fault on the instructions they lack."""

import json
import os
import platform
import subprocess

import pytest
from tiny_models import float64_logits, relative_error

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86-64 processors"),
    pytest.mark.unsanitized("AddressSanitizer does not run under qemu"),
]


@pytest.mark.parametrize(
    ("processor", "variant", "why_not_avx2"),
    [
        ("qemu64", "baseline", "lacks AVX, AVX2"),
        ("Nehalem", "baseline", "lacks AVX, AVX2"),
        ("SandyBridge", "baseline", "lacks AVX2"),
        ("Haswell,-xsave", "baseline", "operating system has not enabled AVX"),
        ("Haswell", "avx2", "best usable"),
    ],
)
def test_the_right_variant_loads_and_runs(processor, variant, why_not_avx2, program, tiny, logits):
    qemu = ["qemu-x86_64", "-cpu", processor]
    report = json.loads(
        subprocess.run([*qemu, program, "devices", "--json"], check=True, capture_output=True).stdout
    )
    assert report["devices"][0]["variant"] == variant
    plugins = {os.path.basename(plugin["path"]): plugin for plugin in report["plugins"]}
    assert {name for name in plugins if plugins[name]["loaded"]} == {
        f"quern-cpu-{variant}.so",
        "quern-reference.so",
    }
    assert why_not_avx2 in plugins["quern-cpu-avx2.so"]["reason"]

    tokens = [5, 900, 17, 3, 256, 41]
    model = tiny("q4_k_m")
    assert relative_error(logits(model, tokens, "-b", "5", under=qemu), float64_logits(model, tokens)) < 0.026


def test_a_forced_variant_that_cannot_run_is_an_error(program, tiny):
    command = ["qemu-x86_64", "-cpu", "Haswell", program, "bench", tiny("f32")]
    done = subprocess.run(
        command, env=os.environ | {"QUERN_CPU_VARIANT": "avx512"}, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "lacks AVX512F" in done.stderr
