"""quern's C API through ctypes, for benchmarks that time it in their own process."""

import ctypes as c
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

DEFAULT_LIBRARY = Path(__file__).parent.parent / "build/release/lib/libquern.so"


class Library:
    """Functions are named without `quern_`. A failure ends the program with its message."""

    def __init__(self, path: Path) -> None:
        self.functions = c.CDLL(str(path))
        self.functions.quern_error_message.restype = c.c_char_p

    def call(self, name: str, *arguments: object) -> None:
        error = c.c_void_p()
        if getattr(self.functions, f"quern_{name}")(*arguments, c.byref(error)) != 0:
            sys.exit(self.functions.quern_error_message(error).decode())

    def get(self, kind: Any, name: str, *arguments: object) -> Any:
        self.call(name, *arguments, c.byref(result := kind()))
        return result


class DeviceOptions(c.Structure):
    """How the options of programs and of models begin."""

    _fields_ = [
        ("size", c.c_size_t),
        ("reporter", c.c_void_p),
        ("threads", c.c_int32),
        ("device", c.c_char_p),
    ]


def on_device(name: str) -> object:
    return c.byref(DeviceOptions(c.sizeof(DeviceOptions), device=name.encode()))


def counted(kind: Any, items: Sequence[object]) -> tuple[object, c.c_size_t]:
    return (kind * len(items))(*items), c.c_size_t(len(items))
