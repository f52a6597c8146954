"""Gives installed ELF files private copies of the shared libraries that they need. bundle.cmake runs it.

A copy has a new name, and so has each of its symbols. So it never stands in for a library of the same
process, such as a host program's OpenSSL or a GPU driver's zstd, and none stands in for it.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# glibc; the C++ runtime, of which a process can have only one, and its GPU driver may need the newest; and
# what must match the machine's drivers or its cluster's launcher.
NOT_BUNDLED = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|anl|stdc\+\+|gcc_s|cuda|vulkan|mpi|open-.*|quern))\.so"
)
LINKERS_SYMBOLS = {
    "_init",
    "_fini",
    "_end",
    "_edata",
    "__bss_start",
    "__bss_start__",
    "__bss_end__",
    "__end__",
}
# Code that is compiled into quern's own files.
COMPILED_IN = ["CLI/App.hpp", "nlohmann/json.hpp", "vulkan/vulkan_core.h"]
COMMON_LICENCES = Path("/usr/share/common-licenses")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def private_name(library: str) -> str:
    return "libquern-" + library.removeprefix("lib")


class Libraries:
    """The originals, by the names that the loader knows them by."""

    def __init__(self, folders: list[Path], patchelf: str, nm: str) -> None:
        self.folders, self.patchelf, self.nm = folders, patchelf, nm
        self.known_needs: dict[Path, list[str]] = {}
        self.known_symbols: dict[str, set[str]] = {}

    def find(self, name: str) -> Path:
        for folder in self.folders:
            if (folder / name).exists():
                return (folder / name).resolve()
        sys.exit(f"error: cannot bundle {name}: it is in none of {', '.join(map(str, self.folders))}")

    def needs(self, file: Path) -> list[str]:
        if file not in self.known_needs:
            names = output_of(self.patchelf, "--print-needed", file).split()
            self.known_needs[file] = [
                name for name in names if not NOT_BUNDLED.match(name) and not name.startswith("libquern-")
            ]
        return self.known_needs[file]

    def closure(self, names: list[str]) -> set[str]:
        found: set[str] = set()
        waiting = list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self.needs(self.find(name))
        return found

    def symbols(self, name: str) -> set[str]:
        """Not its versions, nor C++'s inline functions, which other files define and use too."""
        if name not in self.known_symbols:
            lines = output_of(self.nm, "--dynamic", "--defined-only", self.find(name)).splitlines()
            self.known_symbols[name] = {
                symbol.partition("@")[0]
                for _, kind, symbol in map(str.split, lines)
                if kind != "A" and not (kind in "WVu" and symbol.startswith("_Z"))
            } - LINKERS_SYMBOLS
        return self.known_symbols[name]

    def redirect(self, file: Path, folder: Path, own_name: str | None = None) -> None:
        """Makes `file` use the copies in `folder`. With `own_name`, it is one of them."""
        needs = self.needs(file)
        renamed = self.closure([own_name] if own_name else needs)
        if not renamed:
            return
        relative = os.path.relpath(folder, file.parent)
        edits = ["--set-rpath", "$ORIGIN"] if own_name else ["--add-rpath", f"$ORIGIN/{relative}"]
        if own_name:
            edits += ["--set-soname", private_name(own_name)]
        for name in needs:
            edits += ["--replace-needed", name, private_name(name)]
        with tempfile.NamedTemporaryFile("w") as table:
            symbols = sorted(set().union(*map(self.symbols, renamed)))
            table.writelines(f"{symbol} qb_{symbol}\n" for symbol in symbols)
            table.flush()
            output_of(self.patchelf, "--rename-dynamic-symbols", table.name, file)
        output_of(self.patchelf, *edits, file)


def debian_licence(file: Path, sysroot: Path) -> tuple[str, list[Path]] | None:
    if not shutil.which("dpkg-query") or not file.is_relative_to(sysroot):
        return None
    query = ["dpkg-query", f"--admindir={sysroot}/var/lib/dpkg"]
    # Packages list a file with or without /usr, which lead to the same place.
    pattern = "*/" + str(file.relative_to(sysroot)).removeprefix("usr/")
    owner = subprocess.run([*query, "--search", pattern], capture_output=True, text=True).stdout
    if not owner:
        return None
    package = owner.partition(": ")[0]
    title = output_of(*query, "--show", "--showformat=${Package}_${Version}", package)
    terms = sysroot / "usr/share/doc" / package.partition(":")[0] / "copyright"
    if not terms.exists():
        return None
    # It gives only the names of common licences.
    named = set(re.findall(rf"{COMMON_LICENCES}/[\w.-]*\w", terms.read_text(errors="replace")))
    return re.sub(r"_\d+:", "_", title), [terms, *filter(Path.exists, map(Path, sorted(named)))]


def conda_licence(file: Path) -> tuple[str, list[Path]] | None:
    prefix = file.parent.parent
    for path in prefix.glob("conda-meta/*.json"):
        record = json.loads(path.read_text())
        if str(file.relative_to(prefix)) in record["files"]:
            terms = Path(record["extracted_package_dir"]).glob("info/licenses/*")
            return f"{record['name']}_{record['version']}", sorted(filter(Path.is_file, terms))
    return None


def copy_licence(file: Path, sysroot: Path, folder: Path) -> None:
    """Into a folder that is named for the package and its version, by which its source can be found."""
    title, terms = debian_licence(file, sysroot) or conda_licence(file) or ("", [])
    if not terms:
        print(f"warning: found no licence for {file}: add it before passing this on", file=sys.stderr)
    for path in terms:
        target = folder / (path.parent.name if path.parent == COMMON_LICENCES else title)
        target.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ["--prefix", "--into", "--licences", "--sysroot", "--patchelf", "--nm"]:
        parser.add_argument(option, required=True)
    for option in ["--search", "--files"]:
        parser.add_argument(option, required=True, nargs="+", type=Path)
    given = parser.parse_args()
    prefix, sysroot = Path(given.prefix).absolute(), Path(given.sysroot or "/").resolve()
    libraries = Libraries(given.search, given.patchelf, given.nm)
    files, folder = [prefix / file for file in given.files], prefix / given.into
    folder.mkdir(parents=True, exist_ok=True)

    for name in sorted(libraries.closure([name for file in files for name in libraries.needs(file)])):
        print(f"-- Bundling: {name}")
        unfinished = folder / f".{name}.part"
        shutil.copyfile(libraries.find(name), unfinished)
        libraries.redirect(unfinished, folder, name)
        unfinished.replace(folder / private_name(name))
        copy_licence(libraries.find(name), sysroot, prefix / given.licences)
    for file in files:
        libraries.redirect(file, folder)
    for header in filter(Path.exists, (sysroot / "usr/include" / name for name in COMPILED_IN)):
        copy_licence(header, sysroot, prefix / given.licences)


if __name__ == "__main__":
    main()
