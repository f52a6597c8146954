"""A tree that has been moved: an unpacked archive, or else what `cmake --install` makes of the build."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from platforms import Under, output_of

ROOT = Path(__file__).resolve().parents[2]
CONSUMER = ROOT / "tests/api/consumer"
STRICT = "-std=c99 -pedantic -Wall -Wextra -Werror"
links_a_program = pytest.mark.unsanitized("ASan must be linked into the program")


@pytest.fixture(scope="module")
def moved(build, tmp_path_factory):
    if not (build / "CMakeCache.txt").exists():
        return build
    folder = tmp_path_factory.mktemp("package")
    output_of("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved здесь")


def test_it_uses_its_own_plugins_through_a_link_and_from_any_folder(moved, platform, model, tmp_path):
    work = tmp_path / "work"
    for decoys in [work, work / "quern", work / "lib/quern", tmp_path / "lib/quern"]:
        decoys.mkdir(parents=True)
        shutil.copy(platform.plugins_in(moved)["cpu-baseline"], decoys / "quern-decoy.so")
        for library in ["libquern.so.0", "libstdc++.so.6", "libvulkan.so.1"]:
            (decoys / library).write_text("not a library")
    (work / "link").symlink_to(moved / platform.program)
    quern = Under(platform.emulator, "./link", tmp_path)

    def plugins():
        return json.loads(quern("devices", "--json", cwd=work))["plugins"]

    assert {Path(plugin["path"]) for plugin in plugins()} == set(platform.plugins_in(moved).values())
    assert quern("run", model, "-p", "?", "-c", 64, cwd=work) == "Yes€!"
    quern.environment["QUERN_BACKEND_PATH"] = ":"
    assert "decoy" not in str(plugins())
    quern.environment["QUERN_BACKEND_PATH"] = str(work)
    assert "decoy" in str(plugins())


@links_a_program
def test_a_c_program_builds_by_cmake(moved, platform, model, tmp_path):
    options = [f"-DCMAKE_PREFIX_PATH={moved}", f"-DCMAKE_C_FLAGS={STRICT}"]
    options += ["-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON"]  # so that the header's warnings count too
    output_of("cmake", "-S", CONSUMER, "-B", tmp_path, f"-DCMAKE_C_COMPILER={platform.tool('gcc')}", *options)
    output_of("cmake", "--build", tmp_path)
    assert output_of(*platform.emulator, tmp_path / "complete", model, "?") == " Yes€!"


@links_a_program
def test_a_c_program_builds_by_pkg_config(moved, platform, model, tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": str(moved / "lib/pkgconfig")}
    # It escapes each byte of a letter on its own.
    flags = output_of("pkg-config", "--cflags", "--libs", "quern", env=environment, errors="surrogateescape")
    words = [*STRICT.split(), CONSUMER / "complete.c", *shlex.split(flags), f"-Wl,-rpath,{moved}/lib"]
    output_of(platform.tool("gcc"), *words, "-o", tmp_path / "complete")
    assert output_of(*platform.emulator, tmp_path / "complete", model, "?") == " Yes€!"


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("man/man1/quern.1", "manual"),
        ("bash-completion/completions/quern", "completions bash"),
        ("zsh/site-functions/_quern", "completions zsh"),
        ("fish/vendor_completions.d/quern.fish", "completions fish"),
    ],
)
def test_the_man_page_and_the_completions_are_the_programs_own(moved, quern, file, words):
    assert (moved / "share" / file).read_text() == quern(*words.split())
