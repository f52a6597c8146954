"""The platform of a build folder or an unpacked archive, and how this machine runs and reads its files."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from program import Program

SYSROOT = Path(__file__).resolve().parents[2] / "build/arm64-sysroot"


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@dataclass(frozen=True)
class Platform:
    name: str
    triple: str
    emulator: tuple[str, ...] = ()
    program: str = "bin/quern"
    library: str = "lib/libquern.so"
    plugins: str = "lib/quern/quern-*.so"

    def tool(self, name):
        return f"{self.triple}-{name}"

    def plugins_in(self, tree):
        return {path.stem.removeprefix("quern-"): path for path in sorted(tree.glob(self.plugins))}


LINUX_X86 = Platform("linux-x86_64", "x86_64-linux-gnu")
LINUX_ARM = Platform(
    "linux-arm64",
    "aarch64-linux-gnu",
    () if os.uname().machine == "aarch64" else ("qemu-aarch64", "-L", str(SYSROOT)),
)
WINDOWS = Platform(
    "windows-x86_64",
    "x86_64-w64-mingw32",
    ("wine",),
    "bin/quern.exe",
    "bin/libquern.dll",
    "bin/quern/quern-*.dll",
)


def platform_of(tree):
    if (tree / WINDOWS.program).exists():
        return WINDOWS
    with open(tree / "bin/quern", "rb") as program:
        machine = program.read(20)[18]
    return {62: LINUX_X86, 183: LINUX_ARM}[machine]


class Under(Program):
    """quern, started by the words of `launcher`, such as an emulator's."""

    def __init__(self, launcher, path, home, timeout=120):
        first, *self.words = [*launcher, path]
        super().__init__(first, home, timeout)

    def start(self, *arguments, **options):
        return super().start(*self.words, *arguments, **options)
