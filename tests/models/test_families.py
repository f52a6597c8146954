"""Each family's logits against transformers', from its folder and from our GGUF file of it."""

import functools
import subprocess

import numpy as np
import pytest
from families import DECODERS, TOKENS, logits_of, random_model, row_errors
from tiny_models import relative_error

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
