#!/usr/bin/env python3
"""Times image models in quern, PyTorch and ONNX Runtime: the forward pass of one image, in F32.

Contenders take turns, each in a process of its own, so that no idle thread pool spins beside another.
On a host whose speed drifts, --paired times quern and ONNX Runtime alone, in one process and in turns of
five images, and gives the median ratio of neighbouring turns.
The table of medians goes to standard output. It needs timm, onnx and onnxruntime.
"""

import argparse
import ctypes
import json
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from c_api import DEFAULT_LIBRARY, Library
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Forward = Callable[[], Floats]


class ClassifierOptions(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_size_t),
        ("reporter", ctypes.c_void_p),
        ("flags", ctypes.c_uint32),
        ("threads", ctypes.c_int32),
        ("device", ctypes.c_char_p),
    ]


class ContextOptions(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("threads", ctypes.c_int32), ("batch_images", ctypes.c_int64)]


def config_of(folder: Path) -> Any:
    return json.loads((folder / "config.json").read_text())


def input_for(folder: Path) -> Floats:
    """[1, channels, height, width]"""
    shape = [1, *config_of(folder)["pretrained_cfg"]["input_size"]]
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def timm_model(folder: Path) -> Any:
    return import_module("timm").create_model(f"local-dir:{folder}", pretrained=True).eval()


def export_path(folder: Path, options: argparse.Namespace) -> Path:
    return Path(options.work) / f"{folder.name}.onnx"


def export(folder: Path, options: argparse.Namespace) -> None:
    torch = import_module("torch")
    path = export_path(folder, options)
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".unfinished")
    # Opset 20 has GELU as one op.
    example = (torch.from_numpy(input_for(folder)),)
    torch.onnx.export(
        timm_model(folder), example, unfinished, input_names=["x"], opset_version=20, dynamo=False
    )
    unfinished.rename(path)


def load_quern(folder: Path, options: argparse.Namespace, device: str = "cpu") -> Forward:
    library = Library(options.library.resolve())
    runtime = library.get(ctypes.c_void_p, "runtime_create", None)
    source = library.get(ctypes.c_void_p, "source_open", bytes(folder), None)
    settings = ClassifierOptions(
        ctypes.sizeof(ClassifierOptions), threads=options.threads, device=device.encode()
    )
    classifier = library.get(ctypes.c_void_p, "classifier_load", runtime, source, ctypes.byref(settings))
    running = ContextOptions(ctypes.sizeof(ContextOptions), options.threads)
    context = library.get(ctypes.c_void_p, "classifier_context_create", classifier, ctypes.byref(running))
    image = np.ascontiguousarray(input_for(folder).transpose(0, 2, 3, 1))
    logits = np.empty((1, config_of(folder)["num_classes"]), np.float32)
    arguments = image.ctypes, ctypes.c_size_t(1), logits.ctypes, ctypes.c_size_t(logits.size)

    def forward() -> Floats:
        library.call("classify", context, *arguments)
        return logits

    return forward


def load_pytorch(layout: str, folder: Path, options: argparse.Namespace) -> Forward:
    torch = import_module("torch")
    torch.set_num_threads(options.threads)
    model = timm_model(folder).to(memory_format=getattr(torch, layout))
    image = torch.from_numpy(input_for(folder)).contiguous(memory_format=getattr(torch, layout))

    def forward() -> Floats:
        with torch.inference_mode():
            return np.asarray(model(image))

    return forward


def load_onnx_runtime(folder: Path, options: argparse.Namespace) -> Forward:
    runtime = import_module("onnxruntime")
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = runtime.InferenceSession(export_path(folder, options), settings, ["CPUExecutionProvider"])
    inputs = {"x": input_for(folder)}
    return lambda: np.asarray(session.run(None, inputs)[0])


CONTENDERS: dict[str, Callable[[Path, argparse.Namespace], Forward]] = {
    "quern": load_quern,
    "PyTorch": partial(load_pytorch, "contiguous_format"),
    "PyTorch, channels last": partial(load_pytorch, "channels_last"),
    "ONNX Runtime": load_onnx_runtime,
}


def median_milliseconds(forward: Forward, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 3:
        forward()
        times.append(time.perf_counter() - start)
    return 1000 * median(times)


def take_turn(folder: Path, options: argparse.Namespace) -> None:
    if options.turn == "export":
        return export(folder, options)
    forward = CONTENDERS[options.turn](folder, options)
    median_milliseconds(forward, options.seconds / 4)  # to warm up
    print(json.dumps([median_milliseconds(forward, options.seconds), forward().ravel().tolist()]))


def in_subprocess(turn: str, folder: Path, options: argparse.Namespace) -> str:
    shared = [f"--{name}={getattr(options, name)}" for name in ["library", "work", "threads", "seconds"]]
    command = [sys.executable, __file__, str(folder), f"--turn={turn}", *shared]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"error: {turn} failed on {folder}:\n{done.stderr[-2000:]}")
    return done.stdout


def refresh_export(folder: Path, options: argparse.Namespace) -> None:
    path = export_path(folder, options)
    if not path.exists() or any(file.stat().st_mtime > path.stat().st_mtime for file in folder.iterdir()):
        in_subprocess("export", folder, options)


def require_agreement(folder: Path, logits: dict[str, Floats], trusted: str) -> None:
    for name, found in logits.items():
        error = np.linalg.norm(found - logits[trusted]) / np.linalg.norm(logits[trusted])
        if not error < 1e-3:
            sys.exit(f"error: on {folder}, the logits of {name} differ from {trusted}'s by {error:.2g}")


def compare_paired(folder: Path, options: argparse.Namespace) -> str:
    refresh_export(folder, options)
    forwards = [load_quern(folder, options), load_onnx_runtime(folder, options)]
    require_agreement(folder, {"quern": forwards[0](), "ONNX Runtime": forwards[1]()}, "ONNX Runtime")

    def turn(forward: Forward) -> float:
        time.sleep(0.06)  # until the other's threads have stopped spinning
        forward()
        return 1000 * median(timeit.repeat(forward, number=1, repeat=5))

    pairs = [[turn(forward) for forward in forwards] for _ in range(options.rounds)]
    ours, onnx = (median(times) for times in zip(*pairs, strict=True))
    return f"| {folder.name} | {ours:.2f} | | {onnx:.2f} ({median(peer / own for own, peer in pairs):.2f}x) |"


def compare(folder: Path, options: argparse.Namespace) -> str:
    refresh_export(folder, options)
    times: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    logits: dict[str, Floats] = {}
    for number in range(options.rounds):
        for name in list(CONTENDERS)[:: -1 if number % 2 else 1]:
            milliseconds, values = json.loads(in_subprocess(name, folder, options))
            times[name].append(milliseconds)
            logits[name] = np.array(values, np.float32)
            print(f"{folder.name}, round {number + 1}, {name}: {milliseconds:.2f} ms", file=sys.stderr)
    require_agreement(folder, logits, "PyTorch")
    ours, plain, channels_last, onnx = (median(values) for values in times.values())
    peers = [f"{peer:.2f} ({peer / ours:.2f}x)" for peer in [min(plain, channels_last), onnx]]
    return f"| {folder.name} | {ours:.2f} | {' | '.join(peers)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="folders in timm's format")
    parser.add_argument("--library", type=Path, default=DEFAULT_LIBRARY)
    parser.add_argument("--work", type=Path, default=Path("build/onnx"), help="keeps the ONNX exports")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="of timing, in each turn")
    parser.add_argument("--paired", action="store_true", help="short turns, without PyTorch")
    parser.add_argument("--turn", choices=[*CONTENDERS, "export"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.turn:
        return take_turn(options.models[0], options)
    method = compare_paired if options.paired else compare
    rows = [method(folder.resolve(), options) for folder in options.models]
    print("| Model | quern, ms | PyTorch, ms (quern's lead) | ONNX Runtime, ms (quern's lead) |")
    print("| --- | --- | --- | --- |", *rows, sep="\n")


if __name__ == "__main__":
    main()
