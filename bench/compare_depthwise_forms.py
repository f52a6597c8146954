#!/usr/bin/env python3
"""Times whole image models on one device, with direct depthwise convolution and with QUERN_DWCONV=im2col.

The two take turns on one image. The table of medians goes to standard output.
"""

import argparse
import os
from pathlib import Path
from statistics import median

from c_api import DEFAULT_LIBRARY
from compare_vision import load_quern, median_milliseconds, require_agreement

FORMS = ["direct", "im2col"]


def compare(folder: Path, options: argparse.Namespace) -> str:
    forwards = {}
    for form in FORMS:
        os.environ["QUERN_DWCONV"] = form
        forwards[form] = load_quern(folder, options, options.device)
    require_agreement(folder, {form: forward() for form, forward in forwards.items()}, "im2col")
    rounds = [
        [median_milliseconds(forward, options.seconds) for forward in forwards.values()]
        for _ in range(options.rounds)
    ]
    direct, im2col = (median(times) for times in zip(*rounds, strict=True))
    return f"| {folder.name} | {direct:.2f} | {im2col:.2f} | {im2col / direct:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="folders in timm's format")
    parser.add_argument("--library", type=Path, default=DEFAULT_LIBRARY)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="of timing, in each turn")
    options = parser.parse_args()
    rows = [compare(folder.resolve(), options) for folder in options.models]
    print("| Model | Direct, ms | im2col, ms | Ratio |", "| --- | ---: | ---: | ---: |", *rows, sep="\n")


if __name__ == "__main__":
    main()
