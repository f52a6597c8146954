"""Each family's logits against transformers', from its folder and from our GGUF file of it."""

import functools
import json
import subprocess

import gguf
import numpy as np
import pytest
import torch
import transformers
from families import DECODERS, TOKENS, VOCABULARY, WRAPPERS, logits_of, random_model, row_errors
from tiny_models import relative_error
from tokenizers import Tokenizer, models, pre_tokenizers

# The CPU keeps its KV cache in F16, where llama.cpp's error is 0.001. The reference rounds nothing.
TOLERANCES = {"cpu": 1e-3, "reference": 2e-5}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def save(family):
        folder, model = tmp_path_factory.mktemp("model"), random_model(family)
        model.save_pretrained(folder, max_shard_size="500KB")
        return folder, logits_of(model)

    return save


@pytest.mark.parametrize("family", DECODERS)
def test_logits(family, saved, logits, program, tmp_path):
    folder, expected = saved(family)
    assert relative_error(logits(folder, TOKENS, "--device", "reference"), expected) < TOLERANCES["reference"]
    whole = logits(folder, TOKENS)
    # A rounded cache can turn a router's close choice, and so a token's whole row.
    assert np.quantile(row_errors(whole, expected), 0.5) < TOLERANCES["cpu"]
    assert np.quantile(row_errors(whole, expected), 0.95) < 3 * TOLERANCES["cpu"]
    subprocess.run(
        [program, "convert", folder, "-o", tmp_path / "model.gguf"], check=True, capture_output=True
    )
    for batch in ["1", "37"]:
        assert np.array_equal(logits(tmp_path / "model.gguf", TOKENS, "-b", batch), whole), batch


@pytest.mark.parametrize("family", ["qwen3, yarn", "gemma 3", "gpt-oss"])
def test_a_cache_of_bytes(family, saved, logits):
    folder, expected = saved(family)
    found = logits(folder, TOKENS, "--cache-type", "q8_0")
    # Eight bits round by 0.5% of a block's mean size.
    assert 1e-3 < np.median(row_errors(found, expected)) < 2e-2
    assert np.array_equal(logits(folder, TOKENS, "--cache-type", "q8_0", "-b", "37"), found)


def test_longrope_in_a_short_context(saved, logits):
    folder, long = saved("phi-3, longrope")
    expected = logits_of(random_model("phi-3, longrope"), TOKENS[:100])
    assert relative_error(long[:100], expected) > 0.01
    assert relative_error(logits(folder, TOKENS[:100]), expected) < TOLERANCES["cpu"]


@pytest.mark.parametrize("family", WRAPPERS)
def test_the_text_of_a_multimodal_model(family, saved, logits):
    folder, expected = saved(family)
    found = logits(folder, TOKENS[:60], "--device", "reference")
    assert relative_error(found, expected[:60]) < TOLERANCES["reference"]


def test_the_usual_window_of_unified_gemma(quern, tmp_path):
    model = random_model("gemma 4, unified")
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())["text_config"]
    del config["sliding_window"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    found = json.loads(quern("inspect", tmp_path, "--json"))["metadata"]["gemma4.attention.sliding_window"]
    assert found == transformers.AutoConfig.from_pretrained(tmp_path).sliding_window


def test_suppressed_tokens_are_never_said(quern, tmp_path):
    model = random_model("llama 2")

    def greedy():
        return model.generate(torch.tensor([[3]]), max_new_tokens=8, do_sample=False)[0, 1:].tolist()

    suppressed = model.generation_config.suppress_tokens = greedy()[:3]
    model.save_pretrained(tmp_path)
    words = {"a" if number == 3 else f"Ġ{number}": number for number in range(VOCABULARY)}
    tokenizer = Tokenizer(models.BPE(words, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    file = tmp_path / "model.gguf"
    quern("convert", tmp_path, "-o", file)
    field = gguf.GGUFReader(file).fields["tokenizer.ggml.suppress_tokens"]
    assert (field.types[-1], field.contents()) == (gguf.GGUFValueType.INT32, suppressed)
    for name in [tmp_path, file]:
        said = quern("run", name, "-p", "a", "-n", 8, "--temp", 0, "--device", "reference")
        assert list(map(int, said.split())) == greedy()


@pytest.mark.parametrize("key", ["rope.dimension_count", "rope.dimension_count_swa", "attention.key_length"])
def test_rope_is_checked_before_its_tables_are_made(key, saved, quern, tmp_path):
    quern("convert", saved("gemma 4, unified")[0], "-o", tmp_path / "model.gguf")
    reader = gguf.GGUFReader(tmp_path / "model.gguf", "r+")
    reader.fields[f"gemma4.{key}"].parts[-1][0] = 2**24
    reader.data.flush()
    error = quern.error("plan", tmp_path / "model.gguf")
    assert "is 16777216" in error and "head size" in error
