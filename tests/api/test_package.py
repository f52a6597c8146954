"""The shared library's face, and the installed package."""

import re
import subprocess
from pathlib import Path

import pytest
from scripted_model import write_scripted

HERE = Path(__file__).resolve().parent


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_library_exports_the_header_and_nothing_else(build):
    header = "".join(path.read_text() for path in (HERE.parent.parent / "include/quern").glob("*.h"))
    declared = set(re.findall(r"^QUERN_API [^(]*?(\w+)\(", header, re.MULTILINE))
    symbols = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", build / "lib/libquern.so")
    assert set(symbols.split()) == declared


@pytest.fixture(scope="module")
def moved(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    output_of("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved здесь")


def test_a_moved_installation_uses_its_own_plugins(moved, tmp_path):
    assert str(moved) in output_of(moved / "bin/quern", "devices")
    model = write_scripted(tmp_path / "model.gguf")
    assert output_of(moved / "bin/quern", "run", model, "-p", "?", cwd="/") == "Yes€!"


@pytest.mark.unsanitized("ASan must be linked into the program")
def test_a_c_program_builds_against_the_package(moved, tmp_path):
    flags = "-DCMAKE_C_FLAGS=-std=c99 -pedantic -Wall -Wextra -Werror"
    strict = "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON"  # so that the header's warnings count too
    output_of("cmake", "-S", HERE / "consumer", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={moved}", flags, strict)
    output_of("cmake", "--build", tmp_path)
    assert output_of(tmp_path / "complete", write_scripted(tmp_path / "model.gguf"), "?") == " Yes€!"
