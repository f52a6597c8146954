"""The GGUF view of a folder against transformers' reading of it, and the gguf package's names."""

import json
import subprocess

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding
from transformers.pytorch_utils import Conv1D

LLAMA = {
    "model_type": "llama",
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 50,
}
GPT2 = {"model_type": "gpt2", "n_embd": 20, "n_head": 2, "n_layer": 2, "n_positions": 9, "vocab_size": 50}
LLAMA3 = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ORIGINAL = {"original_max_position_embeddings": 8192}


@pytest.fixture
def view(build, tmp_path):
    def run(folder):
        command = [build / "tests/import_tool", folder, tmp_path / "out.gguf"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        reader = gguf.GGUFReader(tmp_path / "out.gguf")
        (tmp_path / "out.gguf").unlink()
        return reader

    return run


def save_random_model(folder, settings, dtype=torch.float32, **options):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**settings)).to(dtype)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    model.save_pretrained(folder, **options)


def check_tensors(reader, folder):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype="auto")
    config = model.config
    architecture = gguf.MODEL_ARCH.GPT2 if config.model_type == "gpt2" else gguf.MODEL_ARCH.LLAMA
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    matrix_type = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}[model.dtype]
    found = {tensor.name: tensor for tensor in reader.tensors}
    for name, parameter in model.named_parameters():  # lists tied parameters once
        expected = parameter.detach().float().numpy()
        if isinstance(model.get_submodule(name.rpartition(".")[0]), Conv1D):
            expected = expected.T
        if "q_proj" in name or "k_proj" in name:
            first_halves, second_halves = np.split(
                np.arange(len(expected)).reshape(-1, config.head_dim), 2, axis=1
            )
            expected = expected[np.stack([first_halves, second_halves], axis=-1).ravel()]
        tensor = found.pop(names.get_name(name, try_suffixes=(".weight", ".bias")))
        assert tensor.tensor_type.name == ("F32" if expected.ndim == 1 else matrix_type), name
        assert np.array_equal(gguf.dequantize(tensor.data, tensor.tensor_type), expected), name
    assert not found


def check_metadata(reader, folder):
    config = AutoConfig.from_pretrained(folder)
    keys = gguf.Keys
    expected = {
        keys.LLM.BLOCK_COUNT: config.num_hidden_layers,
        keys.LLM.CONTEXT_LENGTH: config.max_position_embeddings,
        keys.LLM.EMBEDDING_LENGTH: config.hidden_size,
        keys.LLM.VOCAB_SIZE: config.vocab_size,
        keys.Attention.HEAD_COUNT: config.num_attention_heads,
    }
    architecture = "gpt2" if config.model_type == "gpt2" else "llama"
    if architecture == "gpt2":
        expected[keys.LLM.FEED_FORWARD_LENGTH] = config.n_inner or 4 * config.n_embd
        expected[keys.Attention.LAYERNORM_EPS] = np.float32(config.layer_norm_epsilon)
    else:
        expected |= {
            keys.LLM.FEED_FORWARD_LENGTH: config.intermediate_size,
            keys.Attention.HEAD_COUNT_KV: config.num_key_value_heads,
            keys.Attention.KEY_LENGTH: config.head_dim,
            keys.Attention.VALUE_LENGTH: config.head_dim,
            keys.Attention.LAYERNORM_RMS_EPS: np.float32(config.rms_norm_eps),
            keys.Rope.DIMENSION_COUNT: config.head_dim,
            keys.Rope.FREQ_BASE: np.float32(config.rope_parameters["rope_theta"]),
        }
        if config.rope_parameters["rope_type"] == "linear":
            expected[keys.Rope.SCALING_TYPE] = "linear"
            expected[keys.Rope.SCALING_FACTOR] = np.float32(config.rope_parameters["factor"])
        if getattr(config, "sliding_window", None):
            expected[keys.Attention.SLIDING_WINDOW] = config.sliding_window

    assert reader.fields["general.architecture"].contents() == architecture
    fields = {key: field for key, field in reader.fields.items() if key.startswith(architecture)}
    assert fields.keys() == {key.format(arch=architecture) for key in expected}
    for key, value in expected.items():
        field = fields[key.format(arch=architecture)]
        assert field.contents() == value, key
        assert field.types[0].name == {int: "UINT32", np.float32: "FLOAT32", str: "STRING"}[type(value)], key


@pytest.mark.parametrize(
    ("settings", "dtype"),
    [
        (LLAMA, torch.float32),
        (LLAMA | {"attention_bias": True, "mlp_bias": True, "head_dim": 10}, torch.bfloat16),
        (LLAMA | {"attention_bias": True, "tie_word_embeddings": True}, torch.float32),
        (LLAMA | {"model_type": "mistral", "sliding_window": 7}, torch.float16),
        (GPT2, torch.float32),
        (GPT2 | {"n_inner": 33, "tie_word_embeddings": False}, torch.float16),
    ],
)
def test_sharded_random_models(view, tmp_path, settings, dtype):
    save_random_model(tmp_path, settings, dtype, max_shard_size="8KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    reader = view(tmp_path)
    check_metadata(reader, tmp_path)
    check_tensors(reader, tmp_path)


def test_tied_embeddings_that_differ_stay_apart(view, tmp_path):
    save_random_model(tmp_path, LLAMA | {"tie_word_embeddings": True})
    weights = load_file(tmp_path / "model.safetensors")
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"].clone()
    weights["lm_head.weight"][-1, -1] += 1
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    check_tensors(view(tmp_path), tmp_path)


@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_published_models(view, request, name):
    folder = request.getfixturevalue(name)
    reader = view(folder)
    check_metadata(reader, folder)
    check_tensors(reader, folder)


@pytest.mark.parametrize(
    "settings",
    [
        {"model_type": "gpt2"},
        {"model_type": "gpt2", "n_embd": 8, "hidden_size": 48, "num_hidden_layers": 3, "n_inner": None},
        {"model_type": "mistral"},
        {"model_type": "mistral", "sliding_window": None, "head_dim": None},
        {},
        {"num_attention_heads": 16, "num_key_value_heads": None, "rope_scaling": None, "rope_theta": 100000},
        {"rope_scaling": {"type": "linear", "factor": 4.0}},
        {"rope_parameters": {"rope_type": "linear", "factor": 2.5, "rope_theta": 5e4}, "rope_theta": 7.0},
        {"rope_parameters": {"rope_theta": 5e4}, "rope_scaling": {"rope_type": "linear", "factor": 2.0}},
        {"rope_scaling": LLAMA3 | ORIGINAL, "rope_theta": 5e5, "max_position_embeddings": 131072},
        {"rope_parameters": LLAMA3 | ORIGINAL | {"rope_theta": 5e5, "factor": 8.0}, "head_dim": 64},
        {"rope_scaling": LLAMA3},
        {"rope_scaling": LLAMA3 | ORIGINAL, "original_max_position_embeddings": 512},
        {"rope_scaling": LLAMA3 | ORIGINAL | {"high_freq_factor": 1.0}},
    ],
)
def test_defaults_and_rope_spellings(view, tmp_path, settings):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama"} | settings))
    save_file({"unused": torch.zeros(1)}, tmp_path / "model.safetensors")
    reader = view(tmp_path)
    check_metadata(reader, tmp_path)
    if "llama.rope.freq_base" not in reader.fields:
        return

    size = reader.fields["llama.rope.dimension_count"].contents()
    frequencies = reader.fields["llama.rope.freq_base"].contents() ** (-np.arange(0, size, 2) / size)
    if "llama.rope.scaling.factor" in reader.fields:
        frequencies /= reader.fields["llama.rope.scaling.factor"].contents()
    for tensor in reader.tensors:
        assert tensor.name == "rope_freqs.weight"
        frequencies /= tensor.data
    expected = LlamaRotaryEmbedding(AutoConfig.from_pretrained(tmp_path)).inv_freq
    np.testing.assert_allclose(frequencies, expected, rtol=2e-6)
