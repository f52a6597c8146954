import numpy as np
import pytest
from image_models import picture, save_random
from program import Program


class Classifying(Program):
    def __init__(self, path, folder):
        super().__init__(path, folder / "empty cache", timeout=300)
        self.folder = folder

    def __call__(self, *arguments, status=0, piped=None, **variables):
        """Standard output and standard error."""
        return self.run(*arguments, status=status, piped=piped, env=self.environment | variables)

    def logits(self, model, *arguments, **variables):
        self("classify", model, *arguments, "--logits", self.folder / "logits.npy", **variables)
        return np.load(self.folder / "logits.npy")


@pytest.fixture
def quern(build, tmp_path):
    return Classifying(build / "bin/quern", tmp_path)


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
