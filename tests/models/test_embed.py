"""`quern embed` against transformers."""

import json

import numpy as np
import pytest
import torch
import transformers
from families import ENCODERS, VOCABULARY, random_model, row_errors
from tokenizers import Tokenizer, models, pre_tokenizers, processors

TEXTS = ["A quern grinds grain.", "Zwei Steine, übereinander: 石臼!", "x", "The upper stone turns. " * 30]
# The CPU rounds keys and values to F16. The reference rounds nothing.
TOLERANCES = {"cpu": 1e-3, "reference": 2e-5}


def embed(quern, model, texts, *options):
    lines = quern("embed", model, "--lines", "-p", "\n".join(texts), *options).splitlines()
    return np.array([json.loads(line) for line in lines])


def states(model, tokenize, texts):
    with torch.no_grad():
        return [model(torch.tensor([tokenize(text)])).last_hidden_state[0].numpy() for text in texts]


def test_a_real_encoder(quern, minilm, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(minilm)
    means = np.array(
        [x.mean(0) for x in states(transformers.AutoModel.from_pretrained(minilm), tokenizer.encode, TEXTS)]
    )
    expected = means / np.linalg.norm(means, axis=1, keepdims=True)
    found = embed(quern, minilm, TEXTS)
    assert row_errors(found, expected).max() < TOLERANCES["cpu"]
    assert np.array_equal(embed(quern, minilm, TEXTS[1:2]), found[1:2])
    quern("convert", minilm, "-o", tmp_path / "model.gguf")
    assert np.array_equal(embed(quern, tmp_path / "model.gguf", TEXTS), found)

    assert "give --truncate" in quern.error("embed", minilm, "-p", TEXTS[3], "-c", 22)
    cut = embed(quern, minilm, TEXTS[3:], "-c", 22, "--truncate")
    assert np.array_equal(cut, embed(quern, minilm, ["The upper stone turns. " * 4]))
    assert "quern embed" in quern.error("run", minilm, "-p", "?")


@pytest.mark.parametrize("family", [*ENCODERS, "qwen3, yarn", "qwen3.5"])
def test_each_pooling(family, quern, minilm, tmp_path):
    model = random_model(family)
    model.save_pretrained(tmp_path / "model")
    words = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", *(f"w{number}" for number in range(VOCABULARY - 4))]
    tokenizer = Tokenizer.from_file(str(minilm / "tokenizer.json"))
    bare = Tokenizer(models.WordPiece({word: id for id, word in enumerate(words)}, unk_token="[UNK]"))
    bare.normalizer, bare.pre_tokenizer = tokenizer.normalizer, pre_tokenizers.BertPreTokenizer()
    bare.decoder = tokenizer.decoder
    bare.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    bare.save(str(tmp_path / "model/tokenizer.json"))
    texts = [" ".join(np.random.default_rng(count).choice(words[4:], count)) for count in [1, 150, 17]]
    expected = states(model.base_model, lambda text: bare.encode(text).ids, texts)
    for pooling, pool in {
        "mean": lambda x: x.mean(0),
        "cls": lambda x: x[0],
        "last": lambda x: x[-1],
    }.items():
        for device, tolerance in TOLERANCES.items():
            options = ["--pooling", pooling, "--no-normalize", "-b", 64, "--device", device]
            found = embed(quern, tmp_path / "model", texts, *options)
            assert row_errors(found, np.array([pool(x) for x in expected])).max() < tolerance
