"""Quantised files against a float64 pass over the same file, and the ways in which a GGUF can be laid out."""

import numpy as np
import pytest
from tiny_models import VOCABULARY, float64_logits, relative_error, write_llama

TOKENS = np.random.default_rng(1).integers(VOCABULARY, size=64).tolist()

# llama.cpp's error on these very files and tokens, whole or one at a time, whichever is less; at most 0.026.
BOUNDS = {"f16": 0.001, "bf16": 0.0069, "q4_0": 0.0251, "q4_1": 0.0250, "q5_0": 0.0247}
BOUNDS |= dict.fromkeys(["q8_0", "q5_1", "iq4_nl", "q4_k_m", "q5_k_m", "q6_k"], 0.026)


@pytest.mark.parametrize("kind", BOUNDS)
def test_error_is_within_llama_cpp(kind, tiny, logits):
    expected = float64_logits(tiny(kind), TOKENS)
    whole = logits(tiny(kind), TOKENS, "-t", "1")
    assert relative_error(whole, expected) < BOUNDS[kind]
    assert np.array_equal(logits(tiny(kind), TOKENS, "-b", "1", "-t", "3"), whole)
    assert np.array_equal(logits(tiny(kind), TOKENS, "-b", "5", QUERN_CPU_REPACK="0"), whole)
    assert relative_error(logits(tiny(kind), TOKENS[:8], "--device", "reference"), expected[:8]) < 1e-6


def test_gguf_layouts_give_the_same_logits(tiny, logits, tmp_path):
    expected = logits(tiny("f32"), TOKENS)
    extra = {
        "empty": np.zeros((0, 4), np.float32),
        "integers": np.arange(3, dtype=np.int64),
        "odd": np.ones(3, np.float32),
    }
    files = [write_llama(tmp_path / f"{alignment}.gguf", alignment, extra) for alignment in [16, 32, 64]]

    padded = files[2].read_bytes()
    assert padded.endswith(bytes(52))
    (tmp_path / "unpadded.gguf").write_bytes(padded[:-52])
    (tmp_path / "version 2.gguf").write_bytes(padded[:4] + b"\2" + padded[5:])
    write_llama(tmp_path / "split.gguf", split_max_tensors=15)
    shards = sorted(tmp_path.glob("split-*.gguf"))
    assert len(shards) == 3
    for file in [*files, tmp_path / "unpadded.gguf", tmp_path / "version 2.gguf", *shards]:
        assert np.array_equal(logits(file, TOKENS), expected), file.name
