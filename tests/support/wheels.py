"""Building the Python package, and installing it as a user would."""

import os
import sys
from pathlib import Path

from platforms import output_of

ROOT = Path(__file__).resolve().parent.parent.parent
EVERYTHING = bool(os.environ.get("QUERN_TEST_EVERYTHING"))
# ccache does not hold the shaders, and gRPC is sixty libraries to bundle.
CPU_ONLY = [f"--config-settings=cmake.define.{name}=OFF" for name in ["QUERN_SLANGC", "QUERN_PROTOC"]]


def build_wheel(folder):
    options = ["--config-settings=build-dir=build/wheel-test", *([] if EVERYTHING else CPU_ONLY)]
    output_of(ROOT / "scripts/build-wheel", folder, *options, env=os.environ | {"PYTHON": sys.executable})


def pip_command(folder, *arguments):
    """Makes a virtual environment, and gives the command that installs into it."""
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    return [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", *arguments]
