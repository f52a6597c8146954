"""The names, values and settings that a graph finds in each kind of source."""

import json

import gguf
import numpy as np
import pytest
import torch
from graph_api import Graph, Instance, Library, QuernError, Size, c
from safetensors.torch import load_file, save_file

pytestmark = pytest.mark.unsanitized("ASan must be linked into Python")

NOT_FOUND, BAD_FILE, UNSUPPORTED = 2, 3, 4


@pytest.fixture
def library(build):
    return Library(build)


def as_weight(library, tensors, name):
    graph = Graph(library, tensors)
    graph.output(graph.named(name, library.shape("tensors_get_shape", tensors, name)))
    return Instance(graph, "cpu")()


def decoded(library, tensors, name):
    values = torch.empty(library.shape("tensors_get_shape", tensors, name))
    library.call("tensors_read", tensors, name, c.c_void_p(values.data_ptr()), Size(values.numel()))
    return values


def numbers(library, tensors, key):
    first = c.POINTER(c.c_double)()
    count = library.get(Size, "tensors_get_numbers", tensors, key, c.byref(first)).value
    values = first[:count]
    library.dll.quern_free(first)
    return values


def failure_of(status, action, *arguments):
    with pytest.raises(QuernError) as failure:
        action(*arguments)
    assert failure.value.status == status
    return str(failure.value)


def test_a_gguf_file_of_no_known_architecture(library, tmp_path):
    stored = gguf.quantize(torch.randn(3, 64).numpy(), gguf.GGMLQuantizationType.Q8_0)
    writer = gguf.GGUFWriter(tmp_path / "own.gguf", "own")
    writer.add_array("own.strides", [2, 1, 4])
    writer.add_bool("own.causal", True)
    writer.add_tensor("encoder.weight", stored, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    tensors = library.tensors(tmp_path / "own.gguf")
    expected = gguf.dequantize(stored, gguf.GGMLQuantizationType.Q8_0)
    np.testing.assert_array_equal(as_weight(library, tensors, "encoder.weight"), expected)
    np.testing.assert_array_equal(decoded(library, tensors, "encoder.weight"), expected)
    assert numbers(library, tensors, "own.strides") == [2, 1, 4]
    assert numbers(library, tensors, "own.causal") == [1]
    assert library.text("tensors_get_text", tensors, "general.architecture") == "own"
    assert "is text" in failure_of(BAD_FILE, numbers, library, tensors, "general.architecture")
    assert "own.causal" in failure_of(BAD_FILE, library.text, "tensors_get_text", tensors, "own.causal")
    assert "own.width" in failure_of(NOT_FOUND, numbers, library, tensors, "own.width")


@pytest.mark.parametrize("file", ["model.safetensors", "vocoder.safetensors"])
def test_a_lone_safetensors_file(library, tmp_path, file):
    saved = {
        "a.weight": torch.randn(2, 3, 5).bfloat16(),
        "a.scale": torch.tensor(1.5),
        "a.steps": torch.tensor(7),
    }
    save_file(saved, tmp_path / file, {"licence": "none"})
    tensors = library.tensors(tmp_path / file)
    assert torch.equal(as_weight(library, tensors, "a.weight"), saved["a.weight"].float())
    assert as_weight(library, tensors, "a.scale").tolist() == [1.5]
    assert library.text("tensors_get_text", tensors, "licence") == "none"

    named = Graph(library, tensors).named
    mismatch = failure_of(BAD_FILE, named, "a.weight", [2, 5, 3])
    assert all(part in mismatch for part in ['graph "test"', "a.weight", "[2, 3, 5]", "[2, 5, 3]"])
    assert "the closest name is a.weight" in failure_of(NOT_FOUND, named, "b.weight", [1])
    assert "I64" in failure_of(UNSUPPORTED, named, "a.steps", [1])


def test_a_folder_has_the_settings_of_its_configuration(library, tmp_path):
    save_file({"a": torch.ones(2)}, tmp_path / "model.safetensors")
    config = {"model_type": "own", "audio": {"rate": 16000, "strides": [2, 3]}, "stages": [{"act": "relu"}]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    tensors = library.tensors(tmp_path)
    assert numbers(library, tensors, "audio.rate") == [16000]
    assert numbers(library, tensors, "audio.strides") == [2, 3]
    assert library.text("tensors_get_text", tensors, "stages.0.act") == "relu"

    (tmp_path / "config.json").write_text(json.dumps(config | {"k" * 2000: {"a": 1}}))
    assert "1024 bytes" in failure_of(BAD_FILE, library.tensors, tmp_path)


def test_a_folder_of_a_known_model_keeps_its_own_names_unless_it_is_quantised(library, tmp_path):
    parts = ["self_attn." + each + "_proj" for each in "qkvo"] + [
        f"mlp.{each}_proj" for each in ("gate", "up", "down")
    ]
    matrices = ["lm_head", "model.embed_tokens"] + [f"model.layers.0.{part}" for part in parts]
    norms = ["model.norm", "model.layers.0.input_layernorm", "model.layers.0.post_attention_layernorm"]
    saved = {name + ".weight": torch.randn([32] * (1 + (name in matrices))) for name in matrices + norms}
    save_file(saved, tmp_path / "model.safetensors")
    sizes = dict.fromkeys(["hidden_size", "intermediate_size", "vocab_size", "max_position_embeddings"], 32)
    config = sizes | {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 2}
    (tmp_path / "config.json").write_text(json.dumps(config))

    name = "model.layers.0.self_attn.q_proj.weight"  # whose rows GGUF reorders
    tensors = library.tensors(tmp_path)
    assert torch.equal(as_weight(library, tensors, name), load_file(tmp_path / "model.safetensors")[name])
    assert numbers(library, tensors, "hidden_size") == [32]
    listed = json.loads(library.text("tensors_describe", library.tensors(f"{tmp_path}:Q8_0")))
    assert {each["name"]: each["type"] for each in listed["tensors"]}["blk.0.attn_q.weight"] == "Q8_0"
