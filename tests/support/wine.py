"""Windows programs under Wine."""

import contextlib
import os
import subprocess
from pathlib import Path

# It takes a while to make, so it stays.
PREFIX = Path(__file__).resolve().parents[2] / "build/wine-prefix"
VARIABLES = {
    "WINEPREFIX": str(PREFIX),
    "WINEDEBUG": "-all",
    # Or Wine would offer to download the first two, and add to the user's menus.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
    # For Linux's names. Programs get the code page 1252, which has neither Cyrillic nor Japanese.
    "LC_ALL": "C.UTF-8",
}


def windows_name(path):
    return "Z:" + str(path).replace("/", "\\")


@contextlib.contextmanager
def screen():
    """Wine offers Vulkan only where there is an X server. It gives that server's name."""
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-extension", "GLX"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


@contextlib.contextmanager
def wine_running():
    """Started by a test's program, Wine's services would hold its pipes open."""
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)

    def run(*command):
        return subprocess.run(command, env=os.environ | VARIABLES, **streams).returncode

    PREFIX.mkdir(parents=True, exist_ok=True)
    run("wineserver", "--persistent")
    try:
        assert run("wineboot") == 0
        yield
    finally:
        run("wineserver", "--kill")  # that of this prefix alone
