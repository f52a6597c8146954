"""LoRA against PEFT, and control vectors against hooks in PyTorch."""

import json

import gguf
import numpy as np
import peft
import pytest
import torch
from families import TOKENS, logits_of, random_model
from program import Program
from safetensors.torch import load_file, save_file
from tiny_models import relative_error

IDS = TOKENS[:60]
EXACT = 2e-5


@pytest.fixture
def quern(program, tmp_path):
    return Program(program, tmp_path)


@pytest.fixture
def exact(logits):
    return lambda model, *options: logits(model, IDS, "--device", "reference", *map(str, options))


def adapt(family, folder, **settings):
    """Saves `base` and `adapter`, and gives the adapted model."""
    model = random_model(family)
    model.save_pretrained(folder / "base")
    config = peft.LoraConfig(**{"r": 5, "lora_alpha": 12, "target_modules": "all-linear"} | settings)
    model = peft.get_peft_model(model, config).eval()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.requires_grad:
                weight.normal_(0, 0.06)
    model.save_pretrained(folder / "adapter")
    return model


def write_gguf(path, architecture, tensors, **keys):
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in keys.items():
        (writer.add_string if isinstance(value, str) else writer.add_float32)(key.replace("_", "."), value)
    for name, values in tensors.items():
        writer.add_tensor(name, np.ascontiguousarray(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
CASES = {
    "llama 3": {},
    "gpt-2": {"fan_in_fan_out": True},
    "qwen2": {"use_rslora": True, "rank_pattern": {"q_proj": 3}, "alpha_pattern": {"up_proj": 4}},
    "qwen3, yarn": {"target_modules": ["embed_tokens", "lm_head", "k_proj"]},
    "qwen3.5": {},
    "qwen3-moe": {"target_modules": ATTENTION},
    "gemma 2": {"target_modules": ["embed_tokens", "down_proj"]},
    "gemma 4, shared keys and embeddings by layer": {},
    "phi-3": {"modules_to_save": ["lm_head"]},
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("family", CASES)
def test_peft_at_load_and_merged(family, quern, exact, tmp_path):
    expected = logits_of(adapt(family, tmp_path, **CASES[family]), IDS)
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    assert relative_error(exact(base), expected) > 0.05
    quern("convert", base, "-o", tmp_path / "base.gguf")
    quern("convert", base, "-o", tmp_path / "merged.gguf", "--lora", adapter)
    for found in [exact(tmp_path / "base.gguf", "--lora", adapter), exact(tmp_path / "merged.gguf")]:
        assert relative_error(found, expected) < EXACT


def test_scales_add_up_and_a_quantised_model_keeps_its_bytes(quern, exact, logits, tmp_path):
    expected = logits_of(adapt("llama 3", tmp_path), IDS)
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    parts = ["--lora-scaled", f"{adapter}:1.5", "--lora-scaled", f"{adapter}/adapter_config.json:-0.5"]
    assert relative_error(exact(base, *parts), expected) < EXACT
    quern("convert", base, "-o", tmp_path / "q8.gguf", "--type", "q8_0")
    assert np.array_equal(
        exact(tmp_path / "q8.gguf", "--lora-scaled", f"{adapter}:0"), exact(tmp_path / "q8.gguf")
    )
    quern("convert", base, "-o", tmp_path / "merged.gguf", "--type", "q8_0", "--lora", adapter)
    for found in [logits(f"{base}:q8_0", IDS, "--lora", adapter), logits(tmp_path / "merged.gguf", IDS)]:
        assert relative_error(found, expected) < 0.05


def test_gguf_factors_of_a_table_and_of_experts(exact, tmp_path):
    model, draw = random_model("qwen3-moe"), np.random.default_rng(0)
    model.save_pretrained(tmp_path / "base")
    shapes = {"token_embd": [(211, 4), (96, 4)], "blk.1.ffn_down_exps": [(7, 4, 64), (7, 96, 4)]}
    (a, b), (down, up) = pairs = [[draw.normal(0, 0.2, shape) for shape in pair] for pair in shapes.values()]
    tensors = {
        f"{name}.weight.lora_{letter}": values
        for name, pair in zip(shapes, pairs, strict=True)
        for letter, values in zip("ab", pair, strict=True)
    }
    file = write_gguf(tmp_path / "a.gguf", "qwen3moe", tensors, adapter_type="lora", adapter_lora_alpha=6.0)
    with torch.no_grad():
        model.model.embed_tokens.weight += torch.tensor(1.5 * a @ b.T)
        model.model.layers[1].mlp.experts.down_proj += torch.tensor(1.5 * up @ down)
    assert relative_error(exact(tmp_path / "base", "--lora", file), logits_of(model, IDS)) < EXACT


@pytest.mark.parametrize("family", ["gemma 3", "qwen3.5"])
def test_control_vectors(family, quern, exact, tmp_path):
    model = random_model(family)
    model.save_pretrained(tmp_path / "base")
    directions = np.random.default_rng(0).normal(0, 1, (4, 96)).astype(np.float32)
    file = write_gguf(
        tmp_path / "v.gguf", "controlvector", {f"direction.{n}": directions[n] for n in [1, 2, 3]}
    )
    for layer in [2, 3]:
        step = torch.tensor(-0.5 * directions[layer])
        model.model.layers[layer].register_forward_hook(lambda _, __, output, step=step: output + step)
    options = ["--control-vector", file, "--control-vector-scaled", f"{file}:-1.5"]
    found = exact(tmp_path / "base", *options, "--control-vector-layer-range", 2, 3)
    assert relative_error(found, logits_of(model, IDS)) < EXACT
    assert "cannot be merged" in quern.error(
        "convert", tmp_path / "base", "-o", tmp_path / "x", "--lora", file, status=2
    )


def test_adapters_that_do_not_fit(quern, tmp_path):
    adapt("llama 3", tmp_path)
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    random_model("llama 2").save_pretrained(tmp_path / "other")

    def error(model=base, name=adapter):
        return quern.error("plan", model, "--lora", name)

    assert "where the model needs [5, 100]" in error(model=tmp_path / "other")
    assert "cannot find the adapter" in error(name=tmp_path / "absent.gguf")
    assert "for none of the 2 layers" in error(
        name=write_gguf(tmp_path / "v.gguf", "controlvector", {"direction.2": np.ones(96)})
    )
    lone = {"blk.0.attn_v.weight.lora_a": np.ones((2, 96))}
    assert "one factor" in error(name=write_gguf(tmp_path / "a.gguf", "llama", lone, adapter_type="lora"))
    assert "architecture phi3" in error(
        name=write_gguf(tmp_path / "a.gguf", "phi3", lone, adapter_type="lora")
    )
    assert "neither a LoRA" in error(name=write_gguf(tmp_path / "a.gguf", "llama", lone))

    weights = adapter / "adapter_model.safetensors"
    tensors = load_file(weights)
    first = min(tensors)
    for changed, words in [
        (tensors | {first: tensors[first] * np.nan}, "NaN"),
        (tensors | {"base_model.model.model.norm.weight": torch.ones(96)}, "merge the adapter with PEFT"),
        ({name: value for name, value in tensors.items() if name != first}, f"lacks {first}"),
    ]:
        save_file({name: value.clone() for name, value in changed.items()}, tmp_path / "new")
        (tmp_path / "new").replace(weights)
        assert words in error()
    config = adapter / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"use_dora": True}))
    assert "use_dora" in error()
