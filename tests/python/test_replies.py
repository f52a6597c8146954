"""Options and the life of a reply, on a model whose words are known."""

import gc
import json
from collections import Counter
from types import MappingProxyType

import numpy as np
import pytest
from scripted_model import BOS, DIGIT_LOGITS, EOS, YES, byte_ids, write_scripted


def test_pieces_are_whole_characters(scripted):
    reply = scripted.chat([MappingProxyType({"role": "user", "content": "?"})])
    assert list(reply) == list(reply) == ["Yes", "€", "!"]
    assert reply.tokens == [YES, *byte_ids("€!"), EOS] and reply.summary.finish == "end"
    assert scripted.complete("?").text == scripted.complete([BOS, *byte_ids("?")]).text == " Yes€!"
    assert scripted.complete("?", max_tokens=2).text == " Yes\N{REPLACEMENT CHARACTER}"
    assert scripted.detokenize(byte_ids("€")[:2]) == "\N{REPLACEMENT CHARACTER}"


def test_each_way_to_finish(quern, scripted_path):
    with quern.TextModel(scripted_path, context_tokens=32) as model:
        for options, text, finish in [
            ({"max_tokens": 3}, "bab", "length"),
            ({"stop": "aba"}, "b", "stop"),
            ({"stop": ["x", "ab"]}, "b", "stop"),
            ({"stop": None}, "ba" * 15, "context"),
        ]:
            reply = model.complete("a", **options)
            assert (reply.text, reply.summary.finish, reply.summary.prompt_tokens) == (text, finish, 3)
        assert model.complete("ababab", max_tokens=1).summary.reused_tokens == 7


def test_sampling(scripted):
    def digits(**options):
        return scripted.complete("0", **{"max_tokens": 40} | options).text

    assert digits(seed=1) == digits(seed=1) != digits(seed=2) and digits() != digits()
    for greedy in [{"temperature": 0}, {"top_k": 1}, {"top_p": 0.1}, {"min_p": 0.9}]:
        assert digits(**greedy) == "1" * 40
    for penalty in ["repeat_penalty", "frequency_penalty", "presence_penalty"]:
        assert digits(temperature=0, max_tokens=3, **{penalty: 5}) == "173"
    counts = Counter(digits(temperature=1, top_k=0, top_p=1, min_p=0, seed=3, max_tokens=1000))
    expected = np.exp(DIGIT_LOGITS) / np.exp(DIGIT_LOGITS).sum()
    assert np.abs([counts[str(digit)] / 1000 for digit in range(10)] - expected).max() < 0.045


def test_a_schema_and_a_templates_variables(quern, scripted, tmp_path):
    assert json.loads(scripted.chat("?", json_schema={"const": ["é", 1]}).text) == ["é", 1]
    with quern.TextModel(write_scripted(tmp_path / "model.gguf", template="{{ last }}")) as model:
        assert model.chat("a", variables={"last": "?"}).text == "Yes€!"


def test_a_reply_outlives_its_models_last_reference(quern, scripted_path):
    reply = quern.TextModel(scripted_path).complete("a", max_tokens=200)
    gc.collect()
    assert reply.text == "ba" * 100


def test_a_stopped_reply_keeps_what_was_read(quern, scripted):
    reply = scripted.complete("a")
    for piece in reply:
        if piece == "a":
            break
    assert reply.text_so_far == "ba"
    for whole in ["text", "tokens", "summary"]:
        with pytest.raises(quern.QuernError, match="stopped"):
            getattr(reply, whole)


def test_closing_a_model_fails_its_calls_and_unmaps_it(quern, tmp_path):
    def is_mapped():
        with open("/proc/self/maps") as maps:
            return str(tmp_path) in maps.read()

    with quern.TextModel(write_scripted(tmp_path / "model.gguf")) as model:
        done, unread = model.chat("?"), model.complete("a")
        assert done.text == "Yes€!" and is_mapped()
    assert done.text == "Yes€!" and not is_mapped()
    for call in [
        lambda: unread.text,
        lambda: unread.text,
        lambda: model.chat("?"),
        lambda: model.logits("?"),
    ]:
        with pytest.raises(quern.QuernError, match="the model is closed"):
            call()
    model.close()
