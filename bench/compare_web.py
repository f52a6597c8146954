#!/usr/bin/env python3
"""Times the JavaScript package in headless Chromium against native quern with AVX2, in alternating runs.

The table of medians goes to standard output. It needs the package that scripts/build-web builds.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from compare import alternate, output_of
from selenium.webdriver import Chrome, ChromeOptions, ChromeService

ROOT = Path(__file__).resolve().parent.parent
FLAGS = """--headless --disable-quic --no-first-run --disable-background-networking --disable-component-update
--disable-sync --no-proxy-server"""
TESTS = {"pp512": (512, 0), "tg64": (0, 64)}

ADD_INPUT = "document.body.append(Object.assign(document.createElement('input'), {type: 'file'}))"
LOAD = """const [threads] = arguments;
return import('/src/index.js').then(async ({load}) => {
  const [file] = document.querySelector('input').files;
  window.model = await load(file, {device: 'cpu', threads, contextTokens: 512});
  return model.backend;
});"""
MEASURE = """const [promptTokens, generatedTokens, repetitions] = arguments;
return model.benchmark({promptTokens, generatedTokens, repetitions});"""


@contextmanager
def served_package() -> Iterator[str]:
    command = [sys.executable, str(ROOT / "web/serve.py"), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield (server.stdout.readline() or sys.exit(1)).split()[-1]
        finally:
            server.terminate()


def start_chromium() -> Chrome:
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        sys.exit("error: there is no chromium or no chromedriver: install chromium and chromium-driver")
    options = ChromeOptions()
    options.binary_location = program
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    browser = Chrome(options, ChromeService(driver))
    browser.set_script_timeout(3600)
    assert not isinstance(browser.command_executor, str)
    browser.command_executor.client_config.timeout = 3600
    return browser


def load_model(browser: Chrome, url: str, file: Path, threads: int) -> str:
    """Gives the build's name."""
    browser.get(f"{url}page/")  # a bare listing, so that nothing else runs
    browser.execute_script(ADD_INPUT)
    browser.find_element("tag name", "input").send_keys(str(file.resolve()))
    backend = browser.execute_script(LOAD, threads)
    if backend["threads"] != threads:
        sys.exit(f"error: the browser has {backend['threads']} threads, not {threads}: {backend['reason']}")
    return str(backend["build"])


def browser_speed(browser: Chrome, sizes: tuple[int, int], repetitions: int) -> float:
    speeds = browser.execute_script(MEASURE, *sizes, repetitions)
    return float(median(speeds["prompt" if sizes[0] else "generation"]))


def native_speed(arguments: argparse.Namespace, file: Path, sizes: tuple[int, int]) -> float:
    options = f"--device cpu -p {sizes[0]} -n {sizes[1]} -t {arguments.threads} -r {arguments.repetitions}"
    (result,) = json.loads(output_of([arguments.quern, "bench", str(file), *options.split(), "-o", "json"]))
    return float(median(result["samples_ts"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("quern", help="the native program")
    parser.add_argument("models", type=Path, nargs="+", help="GGUF files")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--repetitions", type=int, default=1, help="timed runs in each round")
    parser.add_argument("--only", nargs="+", choices=TESTS, default=list(TESTS))
    arguments = parser.parse_args()
    os.environ["QUERN_CPU_VARIANT"] = "avx2"

    with served_package() as url, start_chromium() as browser:
        print(f"Chromium {browser.capabilities['browserVersion']}, {arguments.threads} threads\n")
        print("| Test | Build | Browser | Native AVX2 | Ratio |\n| --- | --- | ---: | ---: | ---: |")
        for file in arguments.models:
            build = load_model(browser, url, file, arguments.threads)
            for name in arguments.only:
                speeds = alternate(
                    f"{file.stem} {name}",
                    {
                        "browser": partial(browser_speed, browser, TESTS[name], arguments.repetitions),
                        "native": partial(native_speed, arguments, file, TESTS[name]),
                    },
                    arguments.rounds,
                )
                web, native = speeds["browser"], speeds["native"]
                figures = f"{web:,.1f} | {native:,.1f} | {web / native:.2f}"
                print(f"| {file.stem} {name} | {build} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
