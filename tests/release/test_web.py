"""What the web archive holds. scripts/test-release runs some of tests/web on it too."""

import json
from itertools import product


def test_it_holds_the_package_the_page_and_every_module(archive, build):
    package = json.loads((build / "package.json").read_text())
    assert archive.name == f"quern-{package['version']}-web.tar.gz"
    modules = product(["single", "threads"], ["", "-simd128", "-64"], [".js", ".wasm"])
    files = [
        *package["files"],
        "LICENSE",
        "licences/*",
        *("wasm/quern-" + "".join(parts) for parts in modules),
    ]
    assert [file for file in files if not list(build.glob(file))] == []
