"""Logits against timm, from the image file on."""

import json
import shutil

import numpy as np
import pytest
from image_models import edit_config, save_random, transform_of
from PIL import Image

NARROW = {"layers": (1, 2, 1, 1), "channels": (16, 32, 32, 64)}
SHALLOW = {"depths": (1, 1, 2, 1), "dims": (24, 32, 64, 96)}
VARIANTS = {
    "resnet18": ((64, 64), NARROW),
    "resnet50": ((65, 96), NARROW),
    "resnet26t": ((84, 72), NARROW),
    "resnet50c": ((64, 64), NARROW),
    "wide_resnet50_2": ((64, 64), NARROW),
    "resnext50_32x4d": ((64, 64), NARROW),
    "mobilenetv3_small_100": ((224, 224), {}),
    "mobilenetv3_small_050": ((64, 64), {"depth_multiplier": 1.4}),
    "mobilenetv3_large_100": ((96, 96), {}),
    "tf_mobilenetv3_large_075": ((90, 75), {}),
    "tf_mobilenetv3_small_minimal_100": ((64, 64), {}),
    "convnext_atto": ((224, 224), {}),
    "convnext_tiny": ((70, 99), SHALLOW),
    "convnext_femto_ols": ((64, 64), SHALLOW),
    "convnext_tiny_hnf": ((64, 64), SHALLOW | {"norm_eps": 0.1, "kernel_sizes": 5, "patch_size": 3}),
    "convnext_large_mlp": ((64, 64), SHALLOW | {"head_hidden_size": 48}),
}


def timm_logits(model, files):
    import torch

    with torch.inference_mode():
        return model(torch.stack([transform_of(model)(Image.open(file)) for file in files])).numpy()


def relative_error(found, expected):
    assert found.shape == expected.shape
    return (np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max()


@pytest.mark.parametrize("name", VARIANTS)
def test_random_weights(quern, images, tmp_path, name):
    size, arguments = VARIANTS[name]
    expected = timm_logits(save_random(tmp_path, name, size, num_classes=37, **arguments), images[:2])
    assert relative_error(expected[0], expected[1]) > 0.1, "the logits must depend on the image"
    for form in ["direct", "im2col"]:
        # Well inside the promised 1e-3, so that a wrong epsilon shows too.
        assert relative_error(quern.logits(tmp_path, *images[:2], QUERN_DWCONV=form), expected) < 1e-4


def test_real_resnet18(quern, resnet18, images):
    import timm

    expected = timm_logits(timm.create_model(f"local-dir:{resnet18}", pretrained=True).eval(), images[:2])
    assert relative_error(quern.logits(resnet18, *images[:2]), expected) < 1e-4


@pytest.mark.parametrize("name", ["resnet50", "mobilenetv3_large_100", "convnext_tiny"])
def test_batches_and_converted_files(quern, images, tmp_path, name):
    size, arguments = VARIANTS[name]
    folder = tmp_path / "model"
    model = save_random(folder, name, size, num_classes=37, **arguments)
    together = quern.logits(folder, *images)
    assert relative_error(together, timm_logits(model, images)) < 1e-4
    np.testing.assert_array_equal(together, np.concatenate([quern.logits(folder, file) for file in images]))

    for kind, limit in [("f32", 0), ("f16", 0.02), ("q8_0", 0.15)]:
        quern("convert", folder, "-o", tmp_path / "model.gguf", "--type", kind)
        assert relative_error(quern.logits(tmp_path / "model.gguf", *images), together) <= limit, kind


def test_the_models_own_preprocessing(quern, images, small_resnet, tmp_path):
    import timm

    folder = shutil.copytree(small_resnet, tmp_path / "model")
    own = {"input_size": [3, 40, 56], "crop_pct": 0.7, "crop_mode": "border", "interpolation": "bilinear"}
    edit_config(folder, pretrained_cfg=own | {"mean": [0.5, 0.3, 0.9], "std": [0.5, 0.1, 0.3]})
    expected = timm_logits(timm.create_model(f"local-dir:{folder}", pretrained=True).eval(), images)
    quern("convert", folder, "-o", tmp_path / "model.gguf")
    assert relative_error(quern.logits(tmp_path / "model.gguf", *images), expected) < 1e-4


def test_a_folder_that_transformers_saved_in_half_precision(quern, images, small_resnet, tmp_path):
    import timm
    from transformers import TimmWrapperForImageClassification

    folder = shutil.copytree(small_resnet, tmp_path / "model")
    arguments = json.loads((folder / "config.json").read_text())["model_args"]
    del arguments["num_classes"]  # transformers passes it itself
    edit_config(folder, model_args=arguments)
    TimmWrapperForImageClassification.from_pretrained(folder).half().save_pretrained(tmp_path)
    model = timm.create_model(f"local-dir:{small_resnet}", pretrained=True).eval().half().float()
    assert relative_error(quern.logits(tmp_path, *images), timm_logits(model, images)) < 1e-4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "resnetblur18"}, 'architecture to "resnetblur18"'),
        ({"architecture": "vit_base_patch16_224"}, 'architecture to "vit_base_patch16_224"'),
        ({"architecture": "resnet18 resnet18d"}, "sets architecture"),
        ({"architecture": "convnext_tiny", "model_args": {}}, "stem.0.weight is missing"),
        ({"global_pool": "max"}, 'global_pool to "max"'),
        ({"model_args": {"act_layer": "silu"}}, 'model_args.act_layer to "silu"'),
        ({"model_args": {"output_stride": 8}}, "model_args.output_stride to 8"),
        ({"model_args": {"aa_layer": "avg"}}, 'model_args.aa_layer to "avg"'),
        ({"pretrained_cfg": {"interpolation": "nearest"}}, 'interpolation to "nearest"'),
        ({"pretrained_cfg": {"input_size": [1, 64, 64]}}, "three channels"),
        ({"pretrained_cfg": {"input_size": [3, 9000, 9000]}}, "the limit is 4096"),
        ({"pretrained_cfg": {"std": [0, 1, 1]}}, "image.deviation"),
        ({"label_names": ["one", "two"]}, "does not name the model's 3 classes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_variants_are_refused(quern, images, small_resnet, tmp_path, changes, message):
    folder = shutil.copytree(small_resnet, tmp_path / "model")
    edit_config(folder, **changes)
    assert message in quern.error("classify", folder, images[0])


@pytest.mark.parametrize(
    ("removed", "added", "message"),
    [
        ([], ["layer1.0.se.fc1.weight"], "layer1.0.se.fc1.weight, which a resnet18 does not have"),
        (["fc.weight", "fc.bias"], [], "has no classifier"),
        (["fc.bias"], [], "output.bias is missing"),
        (["layer3.0.bn2.running_var"], [], "layer3.0.bn2.running_var is missing"),
        (["layer3.0.conv2.weight"], [], "blk.2.conv2.weight is missing"),
    ],
)
def test_other_tensors_are_refused(quern, images, small_resnet, tmp_path, removed, added, message):
    from safetensors.numpy import load_file, save_file

    folder = shutil.copytree(small_resnet, tmp_path / "model")
    tensors = load_file(folder / "model.safetensors") | {name: np.ones(4, np.float32) for name in added}
    save_file({name: tensors[name] for name in tensors.keys() - removed}, folder / "model.safetensors")
    assert message in quern.error("classify", folder, images[0])


def test_a_later_layout_is_refused(quern, images, small_resnet, tmp_path):
    import gguf

    file = tmp_path / "model.gguf"
    quern("convert", small_resnet, "-o", file)
    assert json.loads(quern("inspect", file, "--json")[0])["metadata"]["resnet.layout_version"] == 1
    reader = gguf.GGUFReader(file, "r+")
    reader.get_field("resnet.layout_version").parts[-1][0] = 2
    reader.data.flush()
    assert "layout version 2" in quern.error("classify", file, images[0])
