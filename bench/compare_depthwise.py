#!/usr/bin/env python3
"""Times depthwise convolution with its bias: quern's direct form, its im2col form, and PyTorch.

Rounds alternate between them, each in a process of its own, since idle threads spin. PyTorch gets the better
of its contiguous and channels-last layouts. The table of medians goes to standard output.

With --gpu, PyTorch runs in F16 with cuDNN. Each contender replays a recording of many convolutions, and the
time is what each one adds, so that copies and launches do not count. quern would skip a result that nothing
reads, so each of its convolutions also adds the one before.
"""

import argparse
import ctypes as c
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from c_api import DEFAULT_LIBRARY, Library, counted, on_device
from numpy.typing import NDArray

Floats = NDArray[np.float32]
CONTENDERS = ["direct", "im2col", "pytorch"]
GPU_REPEATS = 200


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


def microseconds(work: Callable[[], object], seconds: float) -> float:
    """The median call, after a fifth of the time has warmed it up."""
    times: list[float] = []
    start = time.perf_counter()
    while (now := time.perf_counter()) < start + seconds or len(times) < 5:
        work()
        times.append(time.perf_counter() - now)
    return median(times[len(times) // 5 :]) * 1e6


def time_quern(case: Case, options: argparse.Namespace) -> tuple[float, Floats]:
    once, y = time_sum(case, options, 1)
    return (time_sum(case, options, 1 + GPU_REPEATS)[0] - once) / GPU_REPEATS if options.gpu else once, y


def time_sum(case: Case, options: argparse.Namespace, count: int) -> tuple[float, Floats]:
    library = Library(options.library)
    call, get = library.call, library.get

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
    image = get(c.c_int32, "graph_input", graph, b"x", 0, *counted(c.c_int64, x.shape))
    window = [case.size, case.stride, case.size // 2, case.size // 2, 1] * len(case.image)
    total = None
    for number in range(count):
        value = op(b"depthwise_conv", [image, weight(b"taps%d" % number, taps)], window)
        value = op(b"binary.add", [value, weight(b"bias%d" % number, bias)], [])
        total = value if total is None else op(b"binary.add", [value, total], [])
    call("graph_output", graph, total)
    runtime = get(c.c_void_p, "runtime_create", None)
    device = "cuda" if options.gpu else "cpu"
    call("graph_check_device", runtime, graph, device.encode())
    program = get(c.c_void_p, "program_compile", runtime, graph, on_device(device))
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
    library.functions.quern_instance_free(instance)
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
    torch.backends.cudnn.benchmark = True
    x, taps, bias = (
        torch.tensor(each).cuda().half() if options.gpu else torch.tensor(each) for each in case.data()
    )
    x, padding = x.movedim(-1, 1), (case.size // 2, case.size // 2)
    if len(case.image) == 1:  # as conv1d does itself, but this way it can have channels last too
        x, taps, padding = x.unsqueeze(2), taps.unsqueeze(2), (0, case.size // 2)
    times = []
    with torch.inference_mode():
        for layout in (torch.contiguous_format, torch.channels_last):
            operands = x.contiguous(memory_format=layout), taps.contiguous(memory_format=layout)
            work = partial(torch.conv2d, *operands, bias, case.stride, padding, 1, case.channels)
            times.append((time_recorded if options.gpu else microseconds)(work, options.seconds))
        return min(times), work().movedim(1, -1).float().cpu().numpy()


def time_recorded(work: Callable[[], object], seconds: float) -> float:
    import torch

    def time_of(count: int) -> float:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            for _ in range(count):
                work()

        def replay() -> None:
            graph.replay()
            torch.cuda.synchronize()

        return microseconds(replay, seconds)

    work()
    return (time_of(1 + GPU_REPEATS) - time_of(1)) / GPU_REPEATS


def one_round(options: argparse.Namespace) -> None:
    """Prints each case's time, and a sample of its result."""
    measure = time_pytorch if options.contender == "pytorch" else time_quern
    results = (measure(case, options) for case in CASES)
    print(json.dumps([(taken, y.ravel()[::101].tolist()) for taken, y in results]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=DEFAULT_LIBRARY)
    parser.add_argument("--gpu", action="store_true")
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
    tolerance = 0.03 if options.gpu else 1e-4  # for PyTorch's F16
    for index, case in enumerate(CASES):
        for name in CONTENDERS[:2]:
            if not np.allclose(rounds[name][0][index][1], rounds["pytorch"][0][index][1], atol=tolerance):
                sys.exit(f"{case}: the {name} form and PyTorch disagree")
        direct, im2col, torch = (median(each[index][0] for each in rounds[name]) for name in CONTENDERS)
        ratios = f"{im2col / direct:.1f} | {torch / direct:.2f}"
        print(f"| {case} | {direct:.1f} | {im2col:.1f} | {torch:.1f} | {ratios} |")


if __name__ == "__main__":
    main()
