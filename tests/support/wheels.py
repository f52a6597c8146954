"""Building the Python package, and installing it as a user would."""

import os
import sys
from pathlib import Path

from marks import EVERYTHING
from platforms import output_of

ROOT = Path(__file__).resolve().parent.parent.parent


def defining(*settings):
    return [f"--config-settings=cmake.define.{setting}" for setting in settings]


# So that ccache has the objects.
AS_THE_TESTS_BUILD = defining("QUERN_WERROR=ON", "CMAKE_CXX_COMPILER=c++")
# It does not hold the shaders, and gRPC is sixty libraries to bundle.
FEW_PLUGINS = AS_THE_TESTS_BUILD + defining("QUERN_SLANGC=OFF", "QUERN_PROTOC=OFF")
# Not for scripts/build-wheel, which leaves CUDA out itself: pip makes a list of a repeated setting.
CPU_ONLY = FEW_PLUGINS + defining("QUERN_CUDA_ARCHITECTURES=")


def build_wheel(folder):
    options = [
        "--config-settings=build-dir=build/wheel-test",
        *(AS_THE_TESTS_BUILD if EVERYTHING else FEW_PLUGINS),
    ]
    output_of(ROOT / "scripts/build-wheel", folder, *options, env=os.environ | {"PYTHON": sys.executable})


def pip_command(folder, *arguments):
    """Makes a virtual environment, and gives the command that installs into it."""
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    return [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", *arguments]
