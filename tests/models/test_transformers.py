"""Real models' logits and greedy text against transformers."""

import subprocess

import numpy as np
import pytest
import torch
import transformers
from families import logits_of
from tiny_models import relative_error

TEXT = "A quern is a pair of stones for grinding grain by hand. The upper one turns, and the lower one"

# The CPU keeps its KV cache in F16, where llama.cpp's error is 0.001.
TOLERANCE = 1e-3


def load(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model.eval(), transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def centred(logits):
    """GPT-2's logits share a large offset, which would hide an error."""
    return logits - logits.mean(-1, keepdims=True)


@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_real_model(name, request, program, logits):
    folder = request.getfixturevalue(name)
    model, tokenizer = load(folder)
    tokens = tokenizer.encode(TEXT)
    expected = logits_of(model, tokens)
    whole = logits(folder, tokens)
    assert relative_error(centred(whole), centred(expected)) < TOLERANCE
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
