"""The limits on a model and its context, as a user meets them."""

import shutil

import gguf
import pytest


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"block_count": 1025}, "1025 layers and the limit is 1024"),
        ({"embedding_length": 2**24 + 1}, "16777216"),
        ({"embedding_length": 2 * 4097, "attention.head_count": 4097}, "at most 4,096"),
        ({"embedding_length": 4098, "attention.head_count": 1}, "at most 4,096"),
    ],
)
def test_a_model_past_a_limit(quern, model, tmp_path, settings, message):
    path = shutil.copy(model, tmp_path / "huge.gguf")
    reader = gguf.GGUFReader(path, "r+")
    for key, value in settings.items():
        reader.fields[f"llama.{key}"].parts[-1][0] = value
    reader.data.flush()
    assert message in quern.error("run", path, "-p", "?")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        (f"run -p ? -c {2**24 + 1}", 1, "16777216"),
        (f"run -p ? -b {2**24 + 1}", 1, "16777216"),
        ("run -p ? -t 1025", 2, "1024"),
        ("bench --parallel 4097", 2, "4096"),
        (f"bench -p 0 -n 1 -d {2**17} --parallel 4096", 1, "536870912"),
    ],
)
def test_a_context_past_a_limit(quern, model, line, status, message):
    assert message in quern.run(*line.split(), model, status=status)[1]
