"""The command: its output, labels and mistakes."""

import json
import shutil

import numpy as np
import pytest
from image_models import edit_config, save_random
from mock_hub import MockHub
from scripted_model import write_scripted


def labels_of(output):
    """In the classes' order."""
    (result,) = json.loads(output)
    return [entry["label"] for entry in sorted(result["labels"], key=lambda entry: entry["index"])]


def test_text_and_json_rank_the_softmax(quern, small_resnet, images):
    weights = np.exp(quern.logits(small_resnet, *images).astype(float))
    shares = weights / weights.sum(axis=1, keepdims=True)
    results = json.loads(quern("classify", small_resnet, *images, "--json")[0])
    assert [result["file"] for result in results] == list(map(str, images))
    for result, row in zip(results, shares, strict=True):
        assert [entry["index"] for entry in result["labels"]] == list(np.argsort(-row))
        assert [entry["probability"] for entry in result["labels"]] == pytest.approx(sorted(row)[::-1])

    lines = [f"{100 * row.max():6.2f}%  class {row.argmax()}\n" for row in shares]
    output, diagnostics = quern("classify", small_resnet, "-", "--top", 1, piped=images[0].read_bytes())
    assert output == lines[0] and "--labels" in diagnostics
    output, _ = quern("classify", small_resnet, *images[:2], "--top", 1)
    assert output == f"{images[0]}:\n{lines[0]}{images[1]}:\n{lines[1]}"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"label_names": ["a", "b", "c"]}, ["a", "b", "c"]),
        ({"label_names": ["a", "b", "c"], "label_descriptions": {"b": "bee"}}, ["a", "bee", "c"]),
        ({"label_names": {"2": "c", "0": "a"}}, ["a", "class 1", "c"]),
        ({"id2label": {"0": "猫", "1": "b", "2": "c"}}, ["猫", "b", "c"]),
        ({"id2label": {str(n): f"LABEL_{n}" for n in range(3)}}, ["class 0", "class 1", "class 2"]),
    ],
)
def test_the_models_labels_travel_with_it(quern, small_resnet, images, tmp_path, changes, expected):
    folder = shutil.copytree(small_resnet, tmp_path / "model")
    edit_config(folder, **changes)
    quern("convert", folder, "-o", tmp_path / "model.gguf")
    for model in [folder, tmp_path / "model.gguf"]:
        assert labels_of(quern("classify", model, images[0], "--json")[0]) == expected


def test_labels_stay_text(quern, small_resnet, images, tmp_path):
    folder = shutil.copytree(small_resnet, tmp_path / "model")
    labels = ['"}], \\ {}', "two\nlines", "\x1b[2J\x9b кот"]
    edit_config(folder, label_names=labels)
    assert labels_of(quern("classify", folder, images[0], "--json")[0]) == labels
    shown = {line[9:] for line in quern("classify", folder, images[0])[0].splitlines()}
    assert shown == {labels[0], r"two\x0Alines", r"\x1B[2J\xC2\x9B кот"}


def test_labels_from_a_file(quern, small_resnet, images, tmp_path):
    file = tmp_path / "labels.txt"
    command = ["classify", small_resnet, images[0], "--labels", file, "--json"]
    for content in ["é\nb c\nd".encode(), "é\r\nb c\r\nd\r\n\r\n".encode("utf-16")]:
        file.write_bytes(content)
        assert labels_of(quern(*command)[0]) == ["é", "b c", "d"]
    file.write_text("a\nb\n")
    assert "has 2 labels but the model has 3 classes" in quern.error(*command)


def test_imagenet_names_come_from_the_hub_only_for_hub_models(quern, images, tmp_path):
    folder = tmp_path / "model"
    save_random(folder, "resnet18.a1_in1k", (32, 32), layers=(1, 1, 1, 1), channels=(8, 8, 8, 8))
    names = [f"thing {index}" for index in range(1000)]
    with MockHub() as hub:
        quern.environment = hub.environment(tmp_path / "home")
        hub.publish("timm/tiny", {file.name: file.read_bytes() for file in folder.iterdir()})

        def classify(model, **variables):
            output, diagnostics = quern("classify", model, images[0], "--json", "--top", 1000, **variables)
            return labels_of(output), diagnostics

        for model in [folder, f"{folder}:f16"]:
            labels, diagnostics = classify(model)
            assert labels[7] == "class 7" and "--labels" in diagnostics and not hub.requests

        labels, diagnostics = classify("timm/tiny")
        assert labels[7] == "class 7" and "warning: the classes go by number" in diagnostics

        config = json.dumps({"id2label": dict(enumerate(names))}).encode()
        hub.publish("microsoft/resnet-50", {"config.json": config, "model.safetensors": b"not wanted"})
        assert classify("timm/tiny", HF_HUB_OFFLINE="1")[0][7] == "class 7"
        labels, diagnostics = classify("timm/tiny")
        assert labels == names and "microsoft/resnet-50" in diagnostics
        assert classify("timm/tiny", HF_HUB_OFFLINE="1")[0] == names
        assert not any("resnet-50" in r.path and r.path.endswith(".safetensors") for r in hub.requests)


def test_one_bad_file_does_not_stop_the_others(quern, small_resnet, images, tmp_path):
    cut, logits = tmp_path / "cut.png", tmp_path / "kept.npy"
    cut.write_bytes(images[0].read_bytes()[:999])
    logits.write_text("earlier")
    files = [cut, images[1], tmp_path / "absent.png"]
    output, diagnostics = quern("classify", small_resnet, *files, "--json", "--logits", logits, status=1)
    first, second, third = json.loads(output)
    assert "cut short" in first["error"] and "absent.png" in third["error"]
    assert [second] == json.loads(quern("classify", small_resnet, images[1], "--json")[0])
    assert "2 of 3 files" in diagnostics and logits.read_text() == "earlier"


def test_other_commands_know_an_image_model(quern, small_resnet, tmp_path):
    assert "quern classify" in quern.error("run", small_resnet, "-p", "?")
    assert "warning" not in quern("convert", small_resnet, "-o", tmp_path / "model.gguf")[1]
    assert "agrees with reference" in quern("verify", small_resnet, "--device", "cpu")[0]


def test_mistakes(quern, small_resnet, images, tmp_path):
    assert "name an image" in quern.error("classify", small_resnet, status=2)
    assert "only once" in quern.error("classify", small_resnet, "-", "-", status=2)
    assert "overwrite" in quern.error("classify", small_resnet, images[0], "--logits", images[0], status=2)
    assert "absent.png" in quern.error("classify", "timm/not-fetched", tmp_path / "absent.png")
    assert "standard input is empty" in quern.error("classify", small_resnet, "-")
    assert str(tmp_path) in quern.error("classify", small_resnet, tmp_path)
    assert "quern run" in quern.error("classify", write_scripted(tmp_path / "llama.gguf"), images[0])
    assert "quern classify" in quern.error("logits", small_resnet, "--tokens", 1, "-o", tmp_path / "a.npy")
