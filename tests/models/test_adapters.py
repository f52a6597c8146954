"""LoRA against PEFT, and control vectors against hooks in PyTorch."""

import json

import gguf
import numpy as np
import peft
import pytest
import torch
from families import TOKENS, logits_of, random_model
from safetensors.torch import load_file, save_file
from tiny_models import relative_error

IDS = TOKENS[:60]
EXACT = 2e-5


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
    finish(writer, tensors)
    return path


def finish(writer, tensors):
    for name, values in tensors.items():
        writer.add_tensor(name, np.ascontiguousarray(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
STACKS = ["experts.gate_up_proj", "experts.down_proj"]
CASES = {
    "llama 3": {},
    "gpt-2": {"fan_in_fan_out": True},
    "qwen2": {"use_rslora": True, "rank_pattern": {"q_proj": 3}, "alpha_pattern": {"up_proj": 4}},
    "qwen3, yarn": {"target_modules": ["embed_tokens", "lm_head", "k_proj"]},
    "qwen3.5": {},
    "qwen3-moe": {},
    "mixtral": {"use_rslora": True},
    "qwen3.5-moe": {"target_modules": ATTENTION, "target_parameters": ["experts.gate_up_proj"]},
    "gpt-oss": {"target_modules": ATTENTION, "target_parameters": STACKS},
    "gemma 4, experts": {"target_modules": ["k_proj"], "target_parameters": STACKS},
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


FUSIONS = {
    "attn_qkv_gate": ["attn_qkv", "attn_gate"],
    "attn_qkv": ["attn_q", "attn_k", "attn_v"],
    "ssm_beta_alpha": ["ssm_beta", "ssm_alpha"],
    "ffn_gate_up_exps": ["ffn_gate_exps", "ffn_up_exps"],
}


def write_fused(source, target):
    """As llama.cpp's converter can write it: with fused tensors, and one that is stored with a scale."""
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.")):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    for layer in range(4):
        for fused, parts in FUSIONS.items():
            names = [f"blk.{layer}.{part}.weight" for part in parts]
            if all(name in tensors for name in names):
                tensors[f"blk.{layer}.{fused}.weight"] = np.concatenate([*map(tensors.pop, names)], -2)
    scaled = max(name for name in tensors if name.endswith("attn_output.weight"))
    tensors |= {scaled: tensors[scaled] * 4, scaled.replace("weight", "scale"): [0.25]}
    finish(writer, tensors)
    return target


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("family", ["llama 3", "qwen3.5", "gemma 4, experts"])
def test_peft_on_fused_tensors(family, quern, exact, tmp_path):
    expected = logits_of(adapt(family, tmp_path, **CASES[family]), IDS)
    quern("convert", tmp_path / "base", "-o", tmp_path / "base.gguf")
    fused, adapter = write_fused(tmp_path / "base.gguf", tmp_path / "fused.gguf"), tmp_path / "adapter"
    quern("convert", fused, "-o", tmp_path / "merged.gguf", "--lora", adapter)
    for found in [exact(fused, "--lora", adapter), exact(tmp_path / "merged.gguf")]:
        assert relative_error(found, expected) < EXACT


@pytest.mark.parametrize(
    ("family", "name", "modules"),
    [
        ("bert", "attn_k", ["encoder.layer.1.attention.self.key"]),
        ("nomic-bert", "attn_qkv", [f"layers.1.self_attn.{letter}_proj" for letter in "qkv"]),
    ],
)
def test_peft_on_all_of_an_encoder(family, name, modules, quern, tmp_path):
    model = adapt(family, tmp_path).merge_and_unload()
    quern("convert", tmp_path / "base", "-o", tmp_path / "merged.gguf", "--lora", tmp_path / "adapter")
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / "merged.gguf").tensors}
    expected = np.vstack([model.get_submodule(module).weight.detach() for module in modules])
    assert relative_error(tensors[f"blk.1.{name}.weight"], expected) < EXACT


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
    for rank, alpha, words in [(0, 1.0, "rank of 0"), (2, np.nan, "alpha to nan")]:
        pair = {
            "blk.0.attn_v.weight.lora_a": np.ones((rank, 96)),
            "blk.0.attn_v.weight.lora_b": np.ones((32, rank)),
        }
        file = write_gguf(tmp_path / "a.gguf", "llama", pair, adapter_type="lora", adapter_lora_alpha=alpha)
        assert words in error(name=file)
    vector = write_gguf(tmp_path / "v.gguf", "controlvector", {"direction.0": np.ones(96)})
    for layers, words in [((50, 60), "0 to 1"), ((0, 2), "0 to 1"), ((1, 1), "no direction")]:
        steering = ["--control-vector", vector, "--control-vector-layer-range", *layers]
        assert words in quern.error("plan", base, *steering)
    for name in [file, adapter, adapter / "adapter_model.safetensors"]:
        assert "with --lora" in quern.error("run", name, "-p", "?")
    assert "with --control-vector" in quern.error("run", vector, "-p", "?")
    assert "folder that PEFT saved" in error(name=base)

    weights = adapter / "adapter_model.safetensors"
    tensors = load_file(weights)
    first = min(tensors)
    for changed, words in [
        (tensors | {first: tensors[first] * np.nan}, "NaN"),
        (tensors | {"base_model.model.model.norm.weight": torch.ones(96)}, "merge the adapter with PEFT"),
        ({name: value for name, value in tensors.items() if name != first}, f"lacks {first}"),
        ({"base_model.model.model.embed_tokens.lora_embedding_B": torch.ones(96, 5)}, "lora_embedding_A"),
        ({f"vision_tower.{name}": value for name, value in tensors.items()}, "changes no part"),
    ]:
        save_file({name: value.clone() for name, value in changed.items()}, tmp_path / "new")
        (tmp_path / "new").replace(weights)
        assert words in error()
    config = adapter / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"use_dora": True}))
    assert "use_dora" in error()
    weights.rename(adapter / "adapter_model.bin")
    assert "with PEFT and save it again" in error()
