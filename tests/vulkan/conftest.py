import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from program import Program
from scripted_model import write_scripted
from tiny_models import VOCABULARY, float64_logits, relative_error, write_quantised_llama

# scripts/install-vulkan-drivers puts these here.
PREFIX = Path(__file__).resolve().parents[2] / "build/vulkan"
DRIVERS = {
    "lavapipe": PREFIX / f"share/vulkan/icd.d/lvp_icd.{os.uname().machine}.json",
    "SwiftShader": Path("/usr/lib/chromium/vk_swiftshader_icd.json"),
}
LOADER = PREFIX / "lib/libvulkan.so.1"
WGPUS_OWN_FAULTS = [
    "VUID-StandaloneSpirv-None-10684",
    "VUID-StandaloneSpirv-MemorySemantics-10871",
    "VUID-vkDestroyDevice-device-05137",
]

TOKENS = np.random.default_rng(1).integers(VOCABULARY, size=64).tolist()
# llama.cpp's error on this file and these tokens.
BOUND = 0.026


class OnVulkan(Program):
    """quern on one driver, through odd_loader.cpp and under the validation layer, which must stay silent."""

    def __init__(self, build, folder, driver, plugin, variables):
        super().__init__(build / "bin/quern", folder / "empty cache", timeout=900)
        self.log = folder / "log"
        self.log.mkdir(exist_ok=True)
        self.cache = folder / "cache"
        self.environment |= {
            "VK_DRIVER_FILES": str(DRIVERS[driver]),
            "LD_LIBRARY_PATH": f"{build}/tests/odd_loader:{PREFIX}/lib",
            "ODD_LOADER": str(LOADER),
            "ODD_LOG": str(self.log),
            "QUERN_CACHE": str(self.cache),
            "MESA_SHADER_CACHE_DIR": str(PREFIX / "shader cache"),
            "GALLIVM_PERF": "nopt",  # lavapipe spends far longer building shaders than running them
            # Once a driver is unloaded, what its globals held looks like a leak.
            "VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING": "1",
            "LSAN_OPTIONS": f"suppressions={Path(__file__).parent}/leaks.txt:print_suppressions=0",
            "VK_LAYER_PATH": str(PREFIX / "share/vulkan/explicit_layer.d"),
            "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error,warn",
            "VK_KHRONOS_VALIDATION_CHECK_SHADERS_CACHING": "false",
        } | {name: str(value) for name, value in variables.items()}
        if plugin != "vulkan":
            self.environment["VK_KHRONOS_VALIDATION_MESSAGE_ID_FILTER"] = ",".join(WGPUS_OWN_FAULTS)
        if plugin:  # The other one's calls would be logged too.
            plugins = folder / f"with {plugin}"
            plugins.mkdir(exist_ok=True)
            for file in (build / "lib/quern").iterdir():
                is_other = file.stem in {"quern-vulkan", "quern-webgpu"} - {f"quern-{plugin}"}
                if not is_other and not (plugins / file.name).exists():
                    (plugins / file.name).symlink_to(file)
            self.environment["QUERN_BACKEND_PATH"] = str(plugins)

    def run(self, *arguments, **options):
        for file in self.log.iterdir():
            file.unlink()
        result = super().run(*arguments, **options)
        assert "MessageID" not in "".join(result) and "instance_flags" in self.calls()
        assert "self-test" not in result[1] or {"ODD_WRONG", "ODD_UNBUILT"} & self.environment.keys()
        return result

    def calls(self):
        """Of the last run: the numbers that odd_loader.cpp noted, by name."""
        found = defaultdict(list)
        for line in (self.log / "calls").read_text().splitlines():
            name, number = line.split()
            found[name].append(int(number))
        return found

    def shaders(self):
        return [file.read_bytes() for file in self.log.glob("*.spv")]


@pytest.fixture(autouse=True)
def plugin(build):
    if not (build / "lib/quern/quern-vulkan.so").exists():
        pytest.skip("this build has no Vulkan plugin")


@pytest.fixture
def on(build, tmp_path):
    def program(driver="lavapipe", plugin="vulkan", **variables):
        if not LOADER.exists() or not DRIVERS[driver].exists():
            pytest.skip(f"{driver} or the validation layer is not installed")
        return OnVulkan(build, tmp_path, driver, plugin, variables)

    return program


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("model") / "scripted.gguf", noise=0.001)


@pytest.fixture(scope="session")
def tiny(build, tmp_path_factory):
    return write_quantised_llama(build / "bin/quern", tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def logits(tiny, tmp_path):
    def run(quern, device="vulkan"):
        """A step of 61 tokens, and one of three."""
        ids = ",".join(map(str, TOKENS))
        quern("logits", tiny, "--tokens", ids, "-b", 61, "-o", tmp_path / "logits.npy", "--device", device)
        found = np.load(tmp_path / "logits.npy")
        assert relative_error(found, float64_logits(tiny, TOKENS)) < BOUND
        return found

    return run
