"""What an archive holds, and what it needs of the system."""

import io
import re
import tarfile
from pathlib import Path

import pytest
from platforms import WINDOWS, output_of

ROOT = Path(__file__).resolve().parents[2]
X86_VARIANTS = "cpu-baseline cpu-avx2 cpu-avxvnni cpu-avx512bw cpu-avx512 cpu-amx"
PLUGINS = {
    "linux-x86_64": f"reference {X86_VARIANTS} vulkan webgpu remote mpi",
    "linux-arm64": "reference cpu-baseline cpu-neon cpu-dotprod cpu-i8mm vulkan",
    "windows-x86_64": f"reference {X86_VARIANTS} vulkan",
}
SYSTEMS_OWN = re.compile(r"(ld-linux-.*|lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|mpi))\.so")
NEWEST = {"GLIBC": (2, 36), "GLIBCXX": (3, 4, 30)}  # as docs/releases.md promises


def test_it_holds_every_part(archive, build, platform):
    add_on = ["cuda"] * ("-cuda." in archive.name)
    assert set(platform.plugins_in(build)) == {*PLUGINS[platform.name].split(), *add_on}
    files = [
        platform.program,
        platform.library,
        "lib/cmake/quern/quern-config.cmake",
        "lib/pkgconfig/quern.pc",
    ]
    files += [path.relative_to(ROOT) for path in (ROOT / "include/quern").iterdir()]
    files += ["share/doc/quern/LICENSE", "share/doc/quern/docs/releases.md", "share/man/man1/quern.1"]
    files += ["share/bash-completion/completions/quern", "share/zsh/site-functions/_quern"]
    files += ["share/fish/vendor_completions.d/quern.fish"]
    assert [file for file in files if not (build / file).exists()] == []


def test_no_file_for_a_consumer_names_the_builders_folders(archive, build):
    for file in [*build.glob("lib/cmake/quern/*"), *build.glob("lib/pkgconfig/*")]:
        assert not re.search(r'["=;]/\w', file.read_text().replace('}"/', "")), file


@pytest.fixture(scope="module")
def headers(archive, build, platform):
    """Of each program and library."""
    if platform is WINDOWS:
        pytest.skip("these are ELF's rules")
    files = [build / platform.program, *(path for path in build.rglob("*.so*") if not path.is_symlink())]
    return {file: output_of(platform.tool("objdump"), "--private-headers", file) for file in files}


def carried_needs(file, headers):
    """Fails unless each library is the system's own, or lies in a folder that is named relative to `file`."""
    folders = ":".join(re.findall(r"(?:RUNPATH|RPATH) +(.*)", headers[file]))
    assert all(folder.startswith("$ORIGIN") for folder in folders.split(":") if folders), file
    needs = []
    for name in re.findall(r"NEEDED +(.*)", headers[file]):
        if not SYSTEMS_OWN.match(name):
            places = [
                Path(folder.replace("$ORIGIN", str(file.parent)), name) for folder in folders.split(":")
            ]
            found = [place.resolve() for place in places if place.exists()]
            assert found, f"{file} needs {name}"
            needs.append(found[0])
    return needs


def test_it_needs_only_the_systems_c_and_cpp_libraries(headers):
    for file, text in headers.items():
        assert set(carried_needs(file, headers)) <= set(headers)
        for library, version in re.findall(r" (GLIBC|GLIBCXX)_([\d.]+)$", text, re.MULTILINE):
            assert tuple(map(int, version.split("."))) <= NEWEST[library], file


def test_the_bundled_libraries_come_with_their_licences(headers, build):
    licensed = {folder.name.partition("_")[0] for folder in build.glob("share/doc/quern/licences/*/")}
    assert licensed >= {"libcurl4", "libssl3", "libsndfile1", "libfmt9", "libcli11-dev", "nlohmann-json3-dev"}


def test_the_part_for_the_cpu_is_small(headers, build, platform):
    others = {
        path for name, path in platform.plugins_in(build).items() if not re.match("cpu-|reference", name)
    }
    waiting = [file for file in headers if file not in others and file.parent.name != "bundled"]
    needed = set()
    while waiting:
        if (file := waiting.pop()) not in needed:
            needed.add(file)
            waiting += carried_needs(file, headers)
    packed = io.BytesIO()
    with tarfile.open(mode="w:gz", fileobj=packed) as tar:
        for path in sorted(build.rglob("*")):
            if path in needed or path not in headers:
                tar.add(path, path.relative_to(build), recursive=False)
    print(f"the part for the CPU is {packed.tell()} bytes")
    assert packed.tell() <= 15_000_000
