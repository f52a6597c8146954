#!/usr/bin/env python3
"""Times depthwise convolution with its bias: quern's direct form, its im2col form, and PyTorch.

Rounds alternate between them, each in a process of its own, since idle threads spin. PyTorch gets the better
of its contiguous and channels-last layouts. The table of medians goes to standard output.
"""

import argparse
import ctypes as c
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
CONTENDERS = ["direct", "im2col", "pytorch"]


@dataclass(frozen=True)
class Case:
    model: str
    image: tuple[int, ...]
    channels: int
    size: int
    stride: int = 1

    def __str__(self) -> str:
        window = "x".join([str(self.size)] * len(self.image)) + (
            f" /{self.stride}" if self.stride > 1 else ""
        )
        return f"{self.model} {window}, {'x'.join(map(str, self.image))}x{self.channels}"

    def data(self) -> tuple[Floats, Floats, Floats]:
        """The input with channels last, the weight in PyTorch's layout, and the bias."""
        random = np.random.default_rng(1)

        def draw(*shape: int) -> Floats:
            return random.standard_normal(shape, dtype=np.float32)

        taps = [self.size] * len(self.image)
        return draw(1, *self.image, self.channels), draw(self.channels, 1, *taps), draw(self.channels)


CASES = [
    Case("MobileNetV3", (112, 112), 16, 3),
    Case("MobileNetV3", (112, 112), 64, 3, 2),
    Case("MobileNetV3", (56, 56), 72, 3),
    Case("MobileNetV3", (28, 28), 240, 3, 2),
    Case("MobileNetV3", (14, 14), 672, 3),
    Case("MobileNetV3", (56, 56), 72, 5, 2),
    Case("MobileNetV3", (28, 28), 120, 5),
    Case("MobileNetV3", (14, 14), 672, 5, 2),
    Case("MobileNetV3", (7, 7), 960, 5),
    *(Case("ConvNeXt", (56 >> stage, 56 >> stage), 96 << stage, 7) for stage in range(4)),
    Case("Conformer", (1000,), 512, 31),
]


class InstanceOptions(c.Structure):
    _fields_ = [("size", c.c_size_t), ("threads", c.c_int32), ("bounds", c.c_void_p), ("count", c.c_size_t)]


class Array(c.Structure):
    _fields_ = [("floats", c.c_void_p), ("indices", c.c_void_p), ("count", c.c_size_t)]


def counted(kind: Any, items: Sequence[object]) -> tuple[object, c.c_size_t]:
    return (kind * len(items))(*items), c.c_size_t(len(items))


def microseconds(work: Callable[[], object], seconds: float) -> float:
    """The median call, after a fifth of the time has warmed it up."""
    times: list[float] = []
    start = time.perf_counter()
    while (now := time.perf_counter()) < start + seconds or len(times) < 5:
        work()
        times.append(time.perf_counter() - now)
    return median(times[len(times) // 5 :]) * 1e6


def time_quern(case: Case, options: argparse.Namespace) -> tuple[float, Floats]:
    library = c.CDLL(options.library)
    library.quern_error_message.restype = c.c_char_p
    error = c.c_void_p()

    def call(name: str, *arguments: object) -> None:
        if getattr(library, f"quern_{name}")(*arguments, c.byref(error)) != 0:
            sys.exit(library.quern_error_message(error).decode())

    def get(kind: Any, name: str, *arguments: object) -> Any:
        call(name, *arguments, c.byref(result := kind()))
        return result

    def weight(name: bytes, values: Floats) -> Any:
        data = values.tobytes(), c.c_size_t(values.nbytes)
        return get(
            c.c_int32,
            "graph_weight_from_memory",
            graph,
            name,
            b"F32",
            *counted(c.c_int64, values.shape),
            *data,
        )

    def op(name: bytes, operands: list[Any], attributes: list[int]) -> Any:
        return get(
            c.c_int32,
            "graph_op",
            graph,
            name,
            *counted(c.c_int32, operands),
            *counted(c.c_double, attributes),
        )

    x, taps, bias = case.data()
    graph = get(c.c_void_p, "graph_create", b"depthwise", None)
    value = get(c.c_int32, "graph_input", graph, b"x", 0, *counted(c.c_int64, x.shape))
    window = [case.size, case.stride, case.size // 2, case.size // 2, 1] * len(case.image)
    value = op(b"depthwise_conv", [value, weight(b"taps", taps)], window)
    call("graph_output", graph, op(b"binary.add", [value, weight(b"bias", bias)], []))
    runtime = get(c.c_void_p, "runtime_create", None)
    call("graph_check_device", runtime, graph, None)
    program = get(c.c_void_p, "program_compile", runtime, graph, None)
    settings = InstanceOptions(c.sizeof(InstanceOptions), options.threads)
    instance = get(c.c_void_p, "instance_create", program, c.byref(settings))

    x = aligned(x)
    y = aligned(
        np.zeros((1, *(-(-extent // case.stride) for extent in case.image), case.channels), np.float32)
    )
    inputs, outputs = (counted(Array, [Array(each.ctypes.data, None, each.size)]) for each in (x, y))
    taken = microseconds(
        partial(call, "instance_run", instance, None, c.c_size_t(0), *inputs, *outputs), options.seconds
    )
    library.quern_instance_free(instance)
    return taken, y


def aligned(values: Floats) -> Floats:
    """A copy on a cache line, as PyTorch's tensors and quern's own values are."""
    room = np.empty(values.size + 16, np.float32)
    copy = room[-room.ctypes.data % 64 // 4 :][: values.size].reshape(values.shape)
    copy[...] = values
    return copy


def time_pytorch(case: Case, options: argparse.Namespace) -> tuple[float, Floats]:
    import torch

    torch.set_num_threads(options.threads)
    x, taps, bias = (torch.tensor(each) for each in case.data())
    x, padding = x.movedim(-1, 1), (case.size // 2, case.size // 2)
    if len(case.image) == 1:  # as conv1d does itself, but this way it can have channels last too
        x, taps, padding = x.unsqueeze(2), taps.unsqueeze(2), (0, case.size // 2)
    times = []
    with torch.inference_mode():
        for layout in (torch.contiguous_format, torch.channels_last):
            operands = x.contiguous(memory_format=layout), taps.contiguous(memory_format=layout)
            work = partial(torch.conv2d, *operands, bias, case.stride, padding, 1, case.channels)
            times.append(microseconds(work, options.seconds))
        return min(times), work().movedim(1, -1).numpy()


def one_round(options: argparse.Namespace) -> None:
    """Prints each case's time, and a sample of its result."""
    measure = time_pytorch if options.contender == "pytorch" else time_quern
    results = (measure(case, options) for case in CASES)
    print(json.dumps([(taken, y.ravel()[::101].tolist()) for taken, y in results]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", default=Path(__file__).parent.parent / "build/release/lib/libquern.so")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each case in a round")
    parser.add_argument("--contender", choices=CONTENDERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contender:
        return one_round(options)

    rounds: dict[str, list[Any]] = {name: [] for name in CONTENDERS}
    for _ in range(options.rounds):
        for name in CONTENDERS:
            command = [sys.executable, __file__, *sys.argv[1:], "--contender", name]
            environment = os.environ | {"QUERN_DWCONV": name}
            rounds[name].append(json.loads(subprocess.check_output(command, env=environment)))

    print("| Convolution | Direct, µs | im2col, µs | PyTorch, µs | im2col / direct | PyTorch / direct |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for index, case in enumerate(CASES):
        for name in CONTENDERS[:2]:
            if not np.allclose(rounds[name][0][index][1], rounds["pytorch"][0][index][1], atol=1e-4):
                sys.exit(f"{case}: the {name} form and PyTorch disagree")
        direct, im2col, torch = (median(each[index][0] for each in rounds[name]) for name in CONTENDERS)
        ratios = f"{im2col / direct:.1f} | {torch / direct:.2f}"
        print(f"| {case} | {direct:.0f} | {im2col:.0f} | {torch:.0f} | {ratios} |")


if __name__ == "__main__":
    main()
