"""Headless Chromium, which can reach nothing but loopback."""

import os
import shutil

import pytest
from marks import EVERYTHING

FLAGS = [
    *["--headless", "--enable-unsafe-webgpu", "--disable-quic", "--no-first-run", "--disable-sync"],
    *["--disable-background-networking", "--disable-component-update", "--window-size=1280,800"],
    "--use-webgpu-adapter=swiftshader",
    # So that a mistake cannot reach beyond the tests' own servers.
    *["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
]
# The browser adds these to a shader, which doubles the time to build it. On Vulkan ours do without.
GUARDS = ["robustness", "polyfills_on_integer_div_and_mod", "workgroup_init"]
if not EVERYTHING:
    FLAGS.append("--enable-dawn-features=" + ",".join(f"disable_{guard}" for guard in GUARDS))


def start_chromium():
    from selenium.webdriver import Chrome, ChromeOptions, ChromeService

    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("there is no chromium or no chromedriver")
    options = ChromeOptions()
    options.binary_location = program
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    # The other tests hide all Vulkan drivers, which would hide the browser's own software one.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VK_")}
    return Chrome(options, ChromeService(driver, env=environment))
