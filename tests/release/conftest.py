"""scripts/test-release sets QUERN_ARCHIVE, and names what it has unpacked in QUERN_BUILD."""

import os
from pathlib import Path

import pytest
from platforms import Under, platform_of
from scripted_model import write_scripted

# These run only when they are named, as that script does.
collect_ignore = [f"test_{name}.py" for name in ["archive", "arm64", "bare_root", "plugins", "web"]]


@pytest.fixture(scope="session")
def archive():
    if "QUERN_ARCHIVE" not in os.environ:
        pytest.skip("no archive is named: run scripts/test-release")
    return Path(os.environ["QUERN_ARCHIVE"]).resolve()


@pytest.fixture(scope="session")
def platform(build):
    return platform_of(build)


@pytest.fixture
def quern(build, platform, tmp_path):
    program = Under(platform.emulator, build / platform.program, tmp_path / "empty cache")
    program.environment["QUERN_CACHE"] = str(tmp_path / "cache")
    return program


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("model") / "scripted.gguf")
