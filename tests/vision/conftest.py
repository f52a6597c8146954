import os
import subprocess

import numpy as np
import pytest
from image_models import picture, save_random


class Program:
    """Runs quern, by default offline, and checks its exit status."""

    def __init__(self, path, folder):
        self.path = path
        self.folder = folder
        self.environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(folder / "empty cache")}

    def __call__(self, *arguments, status=0, piped=b"", **variables):
        """Standard output and standard error."""
        command = [self.path, *map(str, arguments)]
        environment = self.environment | variables
        done = subprocess.run(command, input=piped, capture_output=True, timeout=300, env=environment)
        diagnostics = done.stderr.decode()
        assert done.returncode == status and "Sanitizer" not in diagnostics, diagnostics
        return done.stdout.decode(), diagnostics

    def logits(self, model, *arguments, **variables):
        self("classify", model, *arguments, "--logits", self.folder / "logits.npy", **variables)
        return np.load(self.folder / "logits.npy")

    def error(self, *arguments, status=1, **options):
        output, diagnostics = self(*arguments, status=status, **options)
        assert output == ""
        return diagnostics[diagnostics.index("error: ") :]


@pytest.fixture
def quern(build, tmp_path):
    return Program(build / "bin/quern", tmp_path)


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """More than one batch of them."""
    folder = tmp_path_factory.mktemp("изображения 画像")
    for seed, size in enumerate([(320, 240), (150, 333), (64, 64), (31, 40), (200, 199)]):
        picture(*size, seed).save(folder / f"{seed}.{'jpg' if seed % 2 else 'png'}")
    return sorted(folder.iterdir())


@pytest.fixture(scope="session")
def small_resnet(tmp_path_factory):
    """Copy it before changing it."""
    folder = tmp_path_factory.mktemp("resnet")
    save_random(folder, "resnet18", (64, 64), layers=(1, 1, 1, 1), channels=(8, 16, 32, 32), num_classes=3)
    return folder
