"""The shared library's face."""

import re
from pathlib import Path

from platforms import output_of

HERE = Path(__file__).resolve().parent


def test_the_library_exports_the_header_and_nothing_else(build):
    header = "".join(path.read_text() for path in (HERE.parent.parent / "include/quern").glob("*.h"))
    declared = set(re.findall(r"^QUERN_API [^(]*?(\w+)\(", header, re.MULTILINE))
    symbols = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", build / "lib/libquern.so")
    assert set(symbols.split()) == declared
