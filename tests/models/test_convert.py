"""What `quern convert` writes of each kind of checkpoint, as the gguf package reads it."""

import json
import os
import struct

import gguf
import numpy as np
import pytest
import torch
import transformers
from families import DECODERS, TOKENS, logits_of, random_model
from tiny_models import relative_error
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers


# llama.cpp aborts if these are of another type.
@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("qwen3.5", ["blk.0.ssm_conv1d.weight"]),
        ("gpt-oss", [f"blk.0.ffn_{part}_exps.bias" for part in ["gate", "up", "down"]]),
        ("bert", ["position_embd.weight", "token_types.weight"]),
    ],
)
def test_small_tensors_of_a_bf16_checkpoint_become_f32(family, names, quern, tmp_path):
    random_model(family).bfloat16().save_pretrained(tmp_path)
    quern("convert", tmp_path, "-o", tmp_path / "model.gguf")
    types = {each.name: each.tensor_type.name for each in gguf.GGUFReader(tmp_path / "model.gguf").tensors}
    assert {types[name] for name in names} == {"F32"} and types["token_embd.weight"] == "BF16"


def test_fused_experts_are_written_so_that_they_run_from_the_file(quern, logits, tmp_path):
    model, file = random_model("qwen3.5-moe"), tmp_path / "model.gguf"
    model.save_pretrained(tmp_path, save_original_format=False)
    found = logits(tmp_path, TOKENS[:20], "--device", "reference")
    assert relative_error(found, logits_of(model, TOKENS[:20])) < 2e-5
    quern("convert", tmp_path, "-o", file)
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(file).tensors}
    halves = [tensors[f"blk.1.ffn_{part}_exps.weight"] for part in ["gate", "up"]]
    assert np.array_equal(np.hstack(halves), model.model.layers[1].mlp.experts.gate_up_proj.detach())
    plan = quern("plan", file, "--json", env=quern.environment | {"QUERN_CPU_REPACK": "0"})
    assert all(weight["mapped"] for weight in json.loads(plan)["weights"] if "_exps" in weight["name"])


def test_fused_experts_too_large_to_copy_name_the_way_out(quern, tmp_path):
    """The weights are a hole in their file, and larger than memory."""
    config = DECODERS["qwen3.5-moe"]()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    config.num_experts = 256
    config.moe_intermediate_size = memory // (config.num_hidden_layers * 256 * config.hidden_size * 8) + 32
    config.save_pretrained(tmp_path)
    with torch.device("meta"):
        tensors = transformers.AutoModelForCausalLM.from_config(config).state_dict()
    entries, end = {}, 0
    for name, tensor in tensors.items():
        entries[name] = {
            "dtype": "F32",
            "shape": tensor.shape,
            "data_offsets": [end, end := end + 4 * tensor.numel()],
        }
    header = json.dumps(entries).encode()
    with open(tmp_path / "model.safetensors", "wb") as file:
        file.truncate(file.write(struct.pack("<Q", len(header)) + header) + end)
    error = quern.error("logits", tmp_path, "--tokens", 3, "-o", tmp_path / "out.npy")
    (tmp_path / "model.safetensors").unlink()
    assert "cannot run from their file" in error and "quern convert" in error


@pytest.mark.parametrize(
    ("folder", "byte_level", "name"),
    [("tuned", False, "tuned (Phi3)"), ("phi-4", True, "phi-4"), ("Phi3-of-phi-3", True, "Phi 3-of-phi 3")],
)
def test_only_phi_3s_tokenizer_goes_by_its_name(folder, byte_level, name, quern, tmp_path):
    """llama.cpp refuses a file of that name without that tokenizer's tokens."""
    config = DECODERS["phi-3"]()
    config.vocab_size = 264
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / folder)
    tokens = pre_tokenizers.ByteLevel.alphabet() if byte_level else [f"<0x{byte:02X}>" for byte in range(256)]
    tokenizer = Tokenizer(
        models.BPE({token: id for id, token in enumerate(tokens)}, [], byte_fallback=not byte_level)
    )
    if byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", "<|endoftext|>"])
    tokenizer.save(str(tmp_path / folder / "tokenizer.json"))
    quern("convert", tmp_path / folder, "-o", tmp_path / "model.gguf")
    assert gguf.GGUFReader(tmp_path / "model.gguf").fields["general.name"].contents() == name
