"""The x86-64 archive's other plugins work, with the libraries that it carries."""

import subprocess
import sys
from pathlib import Path

import pytest
from platforms import output_of

LAVAPIPE = Path(__file__).resolve().parents[2] / "build/vulkan/share/vulkan/icd.d/lvp_icd.x86_64.json"


def test_every_symbol_is_found(archive, build, platform):
    for file in [build / platform.program, *platform.plugins_in(build).values()]:
        listing = subprocess.run(["ldd", "-r", file], capture_output=True, text=True, check=True)
        assert "undefined symbol" not in listing.stdout + listing.stderr
        assert "not found" not in listing.stdout


@pytest.mark.parametrize("device", ["vulkan:0", "webgpu:0"])
def test_a_gpu_backend_generates(quern, model, device):
    quern.environment |= {"VK_DRIVER_FILES": str(LAVAPIPE), "GALLIVM_PERF": "nopt"}
    assert quern("run", model, "-p", "?", "-c", 64, "--device", device) == "Yes€!"


def test_a_host_programs_libraries_and_the_bundled_ones_keep_apart(archive, build):
    script = """
import ctypes, sys
ours = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
assert not hasattr(ours, "OPENSSL_init_ssl") and not hasattr(ours, "ZSTD_compress")
import ssl
ssl.create_default_context()
assert "/libssl.so" in open("/proc/self/maps").read()
"""
    output_of(sys.executable, "-c", script, build / "lib/libquern.so")
