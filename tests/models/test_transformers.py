"""Logits and greedy text against transformers."""

import subprocess

import numpy as np
import pytest
import torch
import transformers
from tiny_models import relative_error

TEXT = "A quern is a pair of stones for grinding grain by hand. The upper one turns, and the lower one"

# The CPU keeps its KV cache in F16, where llama.cpp's error is 0.001. The reference rounds nothing.
TOLERANCES = {"cpu": 1e-3, "reference": 2e-5}


def load(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model.eval(), transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def expected_logits(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


def centred(logits):
    """GPT-2's logits share a large offset, which would hide an error."""
    return logits - logits.mean(-1, keepdims=True)


@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_real_model(name, request, program, logits):
    folder = request.getfixturevalue(name)
    model, tokenizer = load(folder)
    tokens = tokenizer.encode(TEXT)
    expected = expected_logits(model, tokens)
    whole = logits(folder, tokens)
    assert relative_error(centred(whole), centred(expected)) < TOLERANCES["cpu"]
    assert np.array_equal(logits(folder, tokens, "-b", "1"), whole)

    question = "Why is the sky blue?"
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    else:
        prompt = tokenizer.encode(question)
    reply = model.generate(torch.tensor([prompt]), max_new_tokens=32, do_sample=False)[0, len(prompt) :]
    command = [program, "run", folder, "-p", question, "-n", "32", "--temp", "0"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert text == tokenizer.decode(reply, skip_special_tokens=True, clean_up_tokenization_spaces=False)


SIZES = {"vocab_size": 211, "hidden_size": 72, "intermediate_size": 100, "num_hidden_layers": 2}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
FAMILIES = {
    "llama 2": transformers.LlamaConfig(**SIZES, num_attention_heads=3),
    "llama 2, linear rope and biases": transformers.LlamaConfig(
        **SIZES,
        num_attention_heads=3,
        attention_bias=True,
        mlp_bias=True,
        rope_parameters={"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0},
    ),
    "llama 3": transformers.LlamaConfig(
        **SIZES,
        num_attention_heads=6,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        rope_parameters=LLAMA3_ROPE,
    ),
    "mistral": transformers.MistralConfig(
        **SIZES, num_attention_heads=7, num_key_value_heads=1, head_dim=32, sliding_window=50
    ),
    "gpt-2": transformers.GPT2Config(vocab_size=211, n_embd=72, n_layer=2, n_head=3, n_positions=300),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_random_model(family, logits, tmp_path):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(FAMILIES[family]).eval()
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.normal_(1 if weight.ndim == 1 and name.endswith("weight") else 0, 0.12)
    model.save_pretrained(tmp_path / "model", max_shard_size="100KB")
    tokens = np.random.default_rng(0).integers(211, size=300).tolist()
    expected = expected_logits(model, tokens)
    for device, tolerance in TOLERANCES.items():
        assert relative_error(logits(tmp_path / "model", tokens, "--device", device), expected) < tolerance, (
            device
        )
