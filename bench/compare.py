#!/usr/bin/env python3
"""Times quern against llama.cpp and ik_llama.cpp in alternating runs, and reports medians.

The folder of models holds 1b-q4_k_m.gguf, 1b-q4_0.gguf and 1b-q8_0.gguf, in Llama 3.2 1B's shape, and
135m-q8_0.gguf, in SmolLM2 135M's; and the files that random_model.py makes. The table goes to standard
output.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

QUERN = "quern"
LLAMA = "llama.cpp"
BANDWIDTH = "bandwidth"


@dataclass(frozen=True)
class Test:
    model: str
    prompt: int = 0
    generated: int = 0
    depth: int = 0

    def __str__(self) -> str:
        what = f"pp{self.prompt}" if self.prompt else f"tg{self.generated}"
        return f"{self.model.replace('-', ' ')} {what}" + (f" @ {self.depth}" if self.depth else "")


MODELS = ["1b-q4_k_m", "1b-q4_0", "1b-q8_0", "135m-q8_0"]
MODELS += ["1b-iq4_xs", "1b-iq3_s", "1b-q3_k", "1b-q2_k", "hybrid-q4_k", "mixture-q4_k"]
TESTS = [
    *(Test(model, prompt=512) for model in MODELS),
    *(Test(model, generated=64) for model in MODELS),
    Test("135m-q8_0", prompt=4096),
    Test("135m-q8_0", generated=64, depth=4096),
]


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]
    depth_as_pair: bool = False  # ik_llama.cpp has no -d

    def speed(self, test: Test, file: Path, threads: int) -> float:
        sizes = ["-p", str(test.prompt), "-n", str(test.generated)]
        if test.depth and self.depth_as_pair:
            sizes = ["-p", "0", "-n", "0", "-gp", f"{test.depth},{test.generated}"]
        elif test.depth:
            sizes += ["-d", str(test.depth)]
        repetitions = 3 if test.model.startswith("135m") and test.prompt + test.depth <= 512 else 1
        options = ["-m", str(file), "-t", str(threads), "-r", str(repetitions), "-o", "json"]
        (result,) = json.loads(output_of([*self.command, *sizes, *options]))
        return float(median(result["samples_ts"]))


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def seconds_and_mebibytes(command: list[str]) -> tuple[float, float]:
    """A process's time from start to exit, and its peak resident memory."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"error: {' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def alternate(label: str, measures: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    samples: dict[str, list[float]] = defaultdict(list)
    for number in range(rounds):
        for name in measures if number % 2 == 0 else reversed(measures):
            samples[name].append(measures[name]())
    for name, values in samples.items():
        print(f"{label}: {name}: {', '.join(f'{value:.4g}' for value in values)}", file=sys.stderr)
    return {name: median(values) for name, values in samples.items()}


def compare_speeds(arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    contenders = [Contender(QUERN, [arguments.quern, "bench"])]
    for repack in "01" if arguments.ik else "":
        contenders.append(Contender(f"ik -rtr {repack}", [arguments.ik, "-fa", "1", "-rtr", repack], True))
    if arguments.llama:
        contenders.append(Contender(LLAMA, [arguments.llama, "-fa", "1"]))
    names = [contender.name for contender in contenders]
    print(
        f"| Test | {' | '.join(names)} | Ratio | Of read bandwidth |\n| --- |{' ---: |' * (len(names) + 2)}"
    )

    results = {}
    for test in TESTS:
        if not any(word in str(test) for word in arguments.only):
            continue
        file = arguments.models / f"{test.model}.gguf"
        measures: dict[str, Callable[[], float]] = {
            contender.name: partial(contender.speed, test, file, arguments.threads)
            for contender in contenders
        }
        if test.generated and not test.depth and not test.model.startswith("mixture"):
            measures[BANDWIDTH] = lambda: float(output_of([arguments.bandwidth, str(arguments.threads)]))
        speeds = alternate(str(test), measures, arguments.rounds)
        share = ""
        if bandwidth := speeds.pop(BANDWIDTH, None):
            tensors = json.loads(output_of([arguments.quern, "inspect", str(file), "--json"]))["tensors"]
            read = sum(tensor["bytes"] for tensor in tensors) * speeds[QUERN] / 1e9  # the embeddings are tied
            share = f"{read / bandwidth:.0%} of {bandwidth:.0f} GB/s"
        ratio = speeds[QUERN] / max(speeds[name] for name in names[1:])
        cells = " | ".join(f"{speeds[name]:,.{0 if speeds[QUERN] > 100 else 1}f}" for name in names)
        print(f"| {test} | {cells} | {ratio:.2f} | {share} |", flush=True)
        results[str(test)] = speeds
    return results


def compare_starts(arguments: argparse.Namespace) -> None:
    file = arguments.models / "1b-q4_k_m.gguf"
    shared = ["-m", str(file), "-t", str(arguments.threads)]

    def commands(text: str) -> dict[str, list[str]]:
        quern = [arguments.quern, "run", *shared, "--raw", "-c", "512", "-n", "1", "-p", text]
        tokens = len(json.loads(output_of([arguments.quern, "tokenize", "-m", str(file), "-p", text]))) + 1
        sizes = ["-p", str(tokens), "-n", "0", "-r", "1", "-fa", "1", "--no-warmup"]
        return {QUERN: quern, LLAMA: [arguments.llama, *shared, *sizes]}

    def measure(label: str, text: str, index: int) -> dict[str, float]:
        def pick(command: list[str]) -> float:
            return seconds_and_mebibytes(command)[index]

        return alternate(
            label, {name: partial(pick, words) for name, words in commands(text).items()}, arguments.rounds
        )

    start = measure("start", "Hello", 0)
    memory = measure("memory", "12" * 250, 1)
    print(f"\n| 1b q4_k_m, a file of {file.stat().st_size / 2**20:.0f} MiB | {QUERN} | {LLAMA} |")
    print("| --- | ---: | ---: |")
    print(f"| Start to first token and exit, seconds | {start[QUERN]:.2f} | {start[LLAMA]:.2f} |")
    print(f"| Peak resident memory at `-c 512`, MiB | {memory[QUERN]:,.0f} | {memory[LLAMA]:,.0f} |")


def draw(results: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(8, 0.5 * len(results) + 1.2), layout="constrained")
    axes = figure.subplots()
    names = list(next(iter(results.values())))
    best_peers = [max(speeds[name] for name in names[1:]) for speeds in results.values()]
    height = 0.8 / len(names)
    for index, (name, colour) in enumerate(
        zip(names, ["#c8551b", "#5b7fa6", "#9db7d1", "#b8b8b8"], strict=False)
    ):
        ratios = [speeds[name] / best for speeds, best in zip(results.values(), best_peers, strict=True)]
        places = [row - 0.4 + (index + 0.5) * height for row in range(len(results))]
        bars = axes.barh(places, ratios, height, label=name, color=colour)
        if name == QUERN:
            axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Speed, relative to the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(names), frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    build = Path(__file__).resolve().parent.parent / "build/release"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", type=Path, help="the folder of models")
    parser.add_argument("--ik", help="ik_llama.cpp's llama-bench")
    parser.add_argument("--llama", help="llama.cpp's llama-bench, built for this processor")
    parser.add_argument("--quern", default=str(build / "bin/quern"))
    parser.add_argument("--bandwidth", default=str(build / "bench/read_bandwidth"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of test names, such as tg64, or start")
    parser.add_argument("--chart", type=Path, help="where to draw the chart; needs matplotlib")
    arguments = parser.parse_args()
    if not arguments.ik and not arguments.llama:
        parser.error("name a peer with --ik or --llama")
    device = json.loads(output_of([arguments.quern, "devices", "--json"]))["devices"][0]
    print(f"{device['description']}, variant {device['variant']}, {arguments.threads} threads\n")
    results = compare_speeds(arguments)
    if arguments.llama and any(word in "start" for word in arguments.only):
        compare_starts(arguments)
    if arguments.chart and results:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
