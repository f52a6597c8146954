"""A layer includes only the layers that the build says it uses."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Those that are not static libraries of their own.
OTHERS = {
    "api": ["generation", "speech", "vision", "check", "chat", "hub", "import", "convert", "adapt"],
    "cli": ["server", "client"],
    "python": ["client"],
    "web": ["client", "audio", "hub", "runtime"],
    "backends/cpu": ["backends/kit"],
    "backends/cuda": ["backends/kit"],
    "backends/shaders": ["backends/kit", "reference"],
    "backends/vulkan": ["backends/shaders"],
    "backends/webgpu": ["backends/shaders"],
    "backends/reference": ["backends/kit", "reference"],
    "backends/remote": ["backends/kit"],
}


def declared_uses():
    layers = re.findall(r"quern_layer\(([\w/]+)(?: USES ([a-z ]+))?", (ROOT / "CMakeLists.txt").read_text())
    return {name: uses.split() for name, uses in layers} | OTHERS


def reachable(layer, uses):
    return {layer}.union(*(reachable(used, uses) for used in uses[layer]))


def layer_of(path):
    return "/".join(path.parts[: 2 if path.parts[0] == "backends" else 1])


def test_includes_point_one_way():
    uses = declared_uses()
    sources = [path for path in (ROOT / "src").rglob("*") if path.suffix in {".h", ".cpp", ".cuh", ".cu"}]
    assert len(sources) > 100
    for source in sources:
        allowed = reachable(layer_of(source.relative_to(ROOT / "src")), uses) | {"quern"}
        for included in re.findall(r'#include "(.+)"', source.read_text()):
            assert layer_of(Path(included)) in allowed, f"{source} includes {included}"
