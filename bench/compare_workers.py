#!/usr/bin/env python3
"""Times a model on two workers of one thread each against one local thread, in alternating rounds.

Two local threads show what the second core is worth: much less, if it is a sibling of the first.
"""

import argparse
import json
import os
import subprocess
import tempfile
from functools import partial

from compare import alternate, output_of

TESTS = {"pp2048": ["-p", "2048", "-n", "0"], "tg64": ["-p", "0", "-n", "64"]}


def speed(quern: str, model: str, options: list[str]) -> float:
    (result,) = json.loads(
        output_of([quern, "bench", model, *options, "-r", "1", "--no-warmup", "-o", "json"])
    )
    return float(result["avg_ts"])


def compare(quern: str, model: str, remote: str, rounds: int) -> None:
    devices = {"local": ["--device", "cpu", "-t", "1"], "workers": ["--device", remote]}
    devices["pair"] = ["--device", "cpu", "-t", "2"]
    greedy = ["run", model, "--raw", "-p", "one two three " * 40, "-n", "48", "--temp", "0"]
    if len({output_of([quern, *greedy, *device]) for device in devices.values()}) != 1:
        raise SystemExit("the workers' greedy text is not the local one")
    print("| Test | One local thread | Two workers | Ratio | Two local threads |\n| --- |" + " ---: |" * 4)
    for test, sizes in TESTS.items():
        local, shared, pair = alternate(
            test,
            {name: partial(speed, quern, model, sizes + device) for name, device in devices.items()},
            rounds,
        ).values()
        print(f"| {test} | {local:.1f} | {shared:.1f} | {shared / local:.2f} | {pair:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quern")
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        command = [given.quern, "worker", "--port", "0", "--device", "cpu", "-t", "1"]
        variables = os.environ | {"QUERN_CACHE": cache}
        workers = [
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables) for _ in range(2)
        ]
        try:
            names = [worker.stderr.readline().split()[-1] for worker in workers if worker.stderr]
            compare(given.quern, given.model, ",".join(names), given.rounds)
        finally:
            for worker in workers:
                worker.terminate()
                worker.wait()


if __name__ == "__main__":
    main()
