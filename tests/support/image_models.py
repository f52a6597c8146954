"""Pictures, and timm models with random weights, for the tests of images."""

import json

import numpy as np
from PIL import Image


def picture(width, height, seed=0):
    """Coloured blobs at three scales, with hard edges and grain."""
    random = np.random.default_rng(seed)
    total = random.normal(0, 6, (height, width, 3))
    for cells, resample in [(2, Image.BICUBIC), (5, Image.NEAREST), (23, Image.BICUBIC)]:
        coarse = Image.fromarray(random.integers(0, 256, (cells, cells, 3), dtype=np.uint8))
        total += 0.6 * (np.asarray(coarse.resize((width, height), resample)) - 128.0)
    return Image.fromarray((total + 128).clip(0, 255).astype(np.uint8))


def transform_of(model):
    import timm

    return timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def save_random(folder, name, size=None, **arguments):
    """Saves and returns a model whose every tensor matters, and whose logits depend on the image."""
    import timm
    import torch

    torch.manual_seed(0)
    overlay = {"input_size": (3, *size)} if size else None
    model = timm.create_model(name, pretrained_cfg_overlay=overlay, **arguments)
    with torch.no_grad():
        for key, tensor in model.named_parameters():
            if tensor.ndim > 1:
                tensor.normal_(0, tensor[0].numel() ** -0.5)
            elif key.endswith("bias"):
                tensor.normal_(0, 0.2)
            else:
                tensor.uniform_(0.3, 1.0)
        # Batch norms take their statistics from these pictures, as they would in training.
        norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1.0
        if norms:
            model(torch.stack([transform_of(model)(picture(120, 100, seed)) for seed in range(100, 108)]))
    timm.models.save_for_hf(model.eval(), folder, safe_serialization=True)
    return model


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
