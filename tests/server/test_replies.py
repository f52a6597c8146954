"""Chat and plain completions, through the official client."""

import datetime
import ipaddress
import json
from collections import Counter

import numpy as np
import openai
import pydantic
import pytest
from scripted_model import BOS, DIGIT_LOGITS, EOS, SPACE, byte_ids, write_scripted
from served import events_of

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
ALL_DIGITS = {"temperature": 1, "top_p": 1, "extra_body": {"top_k": 0, "min_p": 0}}
LOG_SHARES = np.array(DIGIT_LOGITS) - np.log(np.exp(DIGIT_LOGITS).sum())


def streamed(server, prompt, **options):
    """The text and the reason that it ended."""
    choices = [chunk.choices[0] for chunk in server.chat(prompt, stream=True, **options)]
    assert [choice.finish_reason for choice in choices[:-1]] == [None] * (len(choices) - 1)
    return "".join(choice.delta.content or "" for choice in choices), choices[-1].finish_reason


def test_models(server, model):
    (listed,) = server.client.models.list().data
    assert (listed.id, listed.context_length) == ("scripted.gguf", 256)
    assert server.client.models.retrieve(str(model)) == listed
    with pytest.raises(openai.NotFoundError):
        server.client.models.retrieve("other")
    assert server.client.completions.create(model="other", prompt="?").model == "scripted.gguf"


def test_the_command_line_sets_names_and_defaults(serve, model):
    with serve(model, "--alias", "mill/stone", "--strict-model-name", "-n", 20, "--temp", 0) as server:
        assert server.client.models.retrieve("mill/stone").id == "mill/stone"
        with pytest.raises(openai.NotFoundError) as caught:
            server.client.completions.create(model="other", prompt="x")
        assert caught.value.param == "model" and "mill/stone" in caught.value.message
        reply = server.complete("x")
        assert (reply.model, reply.choices[0].text) == ("mill/stone", "1" * 20)


def test_a_chat(server):
    reply = server.chat("?")
    (choice,) = reply.choices
    assert (choice.message.content, choice.finish_reason, choice.logprobs) == ("Yes€!", "stop", None)
    assert reply.usage.completion_tokens == 6 and reply.usage.total_tokens == 6 + reply.usage.prompt_tokens
    assert reply.model == "scripted.gguf" and reply.id != server.chat("?").id


def test_the_event_stream(server):
    body = {"messages": [{"role": "user", "content": "?"}], "stream": True}
    response = server.ask(
        CHAT, body | {"stream_options": {"include_usage": True}}, {"Accept-Encoding": "gzip"}
    )
    assert response.headers["Content-Type"] == "text/event-stream"
    *chunks, last = events_of(response.text)
    assert chunks[0]["choices"][0]["delta"] == {"role": "assistant", "content": ""}
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == "Yes€!"
    assert all(chunk["usage"] is None and chunk["id"] == last["id"] for chunk in chunks)
    assert last["choices"] == [] and last["usage"]["completion_tokens"] == 6
    assert all("usage" not in chunk for chunk in events_of(server.ask(CHAT, body).text))


def test_completions(server):
    assert server.complete("?").choices[0].text == " Yes€!"
    assert server.complete("a").choices[0].text == "ba" * 8
    reply = server.complete([byte_ids("xa"), byte_ids("b")], n=2, max_tokens=3, echo=True)
    assert [(c.index, c.text) for c in reply.choices] == list(enumerate(["xabab"] * 2 + ["baba"] * 2))
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (3, 12)
    nothing = server.complete("a", max_tokens=0)
    assert (nothing.choices[0].text, nothing.usage.completion_tokens) == ("", 0)
    assert server.complete("?", max_tokens=9, extra_body={"ignore_eos": True}).usage.completion_tokens == 9


def test_streamed_choices_equal_unstreamed_ones(server):
    options = {"prompt": ["x", "?"], "n": 3, "seed": 4, "max_tokens": 90, "echo": True}
    texts = [""] * 6
    # Strict validation refuses the null finish_reason that OpenAI's own chunks have.
    for chunk in server.new_client().completions.create(model=server.name, stream=True, **options):
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert texts == [choice.text for choice in server.complete(**options).choices]
    assert len(set(texts[:3])) == 3


def test_sampling_is_that_of_run(server, quern, model):
    said = quern("run", model, "-p", "x", "-n", 60, "-s", 7)
    assert server.chat("x", max_completion_tokens=60, seed=7).choices[0].message.content == said
    assert len({server.complete("x", max_tokens=60).choices[0].text for _ in range(2)}) == 2


@pytest.mark.parametrize(
    ("options", "digits"),
    [
        ({"temperature": 0}, "1"),
        ({"top_p": 0}, "1"),
        ({"top_p": 0.4}, "17"),
        ({"top_k": 3}, "137"),
        ({"min_p": 0.3}, "1367"),
        ({"top_k": 2, "logit_bias": {str(byte_ids("1")[0]): -100}}, "37"),
        ({"temperature": 0, "presence_penalty": 0.4}, "17"),
        ({"temperature": 0, "repeat_penalty": 1.5}, "137"),
        ({"temperature": 0, "frequency_penalty": 0.15, "repeat_last_n": 2}, "17"),
    ],
)
def test_each_sampler(server, options, digits):
    reply = server.get(TEXT, {"prompt": "x", "max_tokens": 60, "seed": 1, "temperature": 1} | options)
    assert "".join(sorted(Counter(reply["choices"][0]["text"]))) == digits


def test_log_probabilities(server):
    options = {"max_tokens": 5, "seed": 2, "logprobs": True, "top_logprobs": 3, **ALL_DIGITS}
    tokens = server.chat("x", **options).choices[0].logprobs.content
    assert [token.logprob for token in tokens] == pytest.approx(
        [LOG_SHARES[int(token.token)] for token in tokens], abs=1e-4
    )
    assert [rival.token for rival in tokens[4].top_logprobs] == ["1", "7", "3"]
    chunks = [chunk.choices[0].logprobs for chunk in server.chat("x", stream=True, **options)]
    assert [token for odds in chunks if odds for token in odds.content] == tokens

    parts = server.chat("?", logprobs=True).choices[0].logprobs.content
    assert b"".join(bytes(part.bytes) for part in parts).decode() == " Yes€!"
    plain = server.complete("?", logprobs=1).choices[0].logprobs
    assert plain.tokens == [" Yes", r"bytes:\xe2", r"bytes:\x82", r"bytes:\xac", "!"]
    assert plain.text_offset == [0, 4, 5, 5, 5] and plain.top_logprobs[0] == {
        " Yes": pytest.approx(0, abs=1e-6)
    }


@pytest.mark.parametrize(
    ("prompt", "stop", "text", "reason"),
    [
        ("?", "s€", "Ye", "stop"),
        ("?", ["!", "es"], "Y", "stop"),
        ("?", "€!!", "Yes€!", "stop"),
        ("a", "babababab", "babababa", "length"),
        ("a", "aba", "b", "stop"),
    ],
)
def test_stop_strings(server, prompt, stop, text, reason):
    (choice,) = server.chat(prompt, stop=stop, max_tokens=8).choices
    assert (choice.message.content, choice.finish_reason) == (text, reason)
    assert streamed(server, prompt, stop=stop, max_tokens=8) == (text, reason)


def test_text_that_is_cut_inside_a_character(server):
    assert server.chat("?", max_tokens=3).choices[0].message.content == "Yes\ufffd"
    assert streamed(server, "?", max_tokens=3) == ("Yes\ufffd", "length")
    for given, read in [
        (b"\xe2\x82", "\ufffd"),
        (rb"\ud83d", "\ufffd"),
        (rb"\ude00\ud83d\ude00", "\ufffd😀"),
        (rb"\\ud83d", r"\ud83d"),
    ]:
        reply = server.get(TEXT, b'{"echo": true, "max_tokens": 1, "prompt": "%sa"}' % given)
        assert reply["choices"][0]["text"] == read + "ab"


def test_a_body_with_a_byte_order_mark_is_read_and_utf16_is_refused(server):
    assert server.get(TEXT, '{"prompt": "?"}'.encode("utf-8-sig"))["choices"][0]["text"] == " Yes€!"
    assert "not valid JSON" in server.error(TEXT, '{"prompt": "?"}'.encode("utf-16"))["message"]


@pytest.mark.parametrize("sign", ["z", " ", "\n"])
def test_a_long_run_of_one_sign(server, quern, model, sign):
    text = sign * 131072
    count = len(json.loads(quern("tokenize", model, "--add-special", piped=text.encode())))
    assert f"has {count} tokens" in server.error(TEXT, {"prompt": text})["message"]


def test_a_prompt_one_token_past_the_context(server):
    reply = server.complete(byte_ids("a" * 256), max_tokens=9)
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == ("b", "length")
    error = server.error(TEXT, {"prompt": byte_ids("a" * 257), "stream": True})
    assert (error["param"], error["code"]) == ("prompt", "context_length_exceeded")
    assert "257" in error["message"] and "256" in error["message"]


def test_a_quoted_marker_stays_text_and_there_is_one_start(serve, tmp_path):
    template = "{{ bos_token }}{% for message in messages %}{{ eos_token + message.content }}{% endfor %}"
    with serve(write_scripted(tmp_path / "m.gguf", template), "-np", 1) as server:
        expected = [BOS, EOS, SPACE, *byte_ids("</s><s>?")]
        server.complete(expected)
        usage = server.chat("</s><s>?").usage
        # The cache holds exactly these tokens, and the last is always read again.
        assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (11, 10)


def test_every_shape_of_message(server):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
    messages = [
        {"role": "developer", "content": "Be brief"},
        {"role": "assistant", "content": None, "tool_calls": [call], "refusal": None},
        {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": "2"}]},
        {"role": "user", "content": [{"type": "text", "text": "So"}, {"type": "text", "text": "?"}]},
    ]
    assert server.chat(messages, user="me", store=False).choices[0].message.content == "Yes€!"


def test_template_variables(serve, tmp_path):
    template = "{{ ending if ending else 'a' if enable_thinking is false else '?' }}"
    with serve(write_scripted(tmp_path / "m.gguf", template), "-n", 2) as server:
        for options, text in [
            ({"extra_body": {"chat_template_kwargs": {"ending": "b"}}}, "ab"),
            ({"reasoning_effort": "none"}, "ba"),
        ]:
            assert server.chat("x", **options).choices[0].message.content == text


def test_a_model_without_a_template_only_completes(serve, tmp_path):
    with serve(write_scripted(tmp_path / "m.gguf", None)) as server:
        assert server.complete("?").choices[0].text == " Yes€!"
        error = server.error(CHAT, {"messages": [{"role": "user", "content": "?"}]})
        assert "--chat-template-file" in error["message"]


class Verdict(pydantic.BaseModel):
    guilty: bool
    name: str = pydantic.Field(max_length=4)


def test_a_reply_keeps_to_its_schema(server):
    messages = [{"role": "user", "content": "?"}]
    reply = server.client.chat.completions.parse(
        model=server.name, messages=messages, response_format=Verdict, n=4, seed=1
    )
    assert [type(choice.message.parsed) for choice in reply.choices] == [Verdict] * 4
    closing = {str(byte_ids("}")[0]): 90}
    text, reason = streamed(server, "?", response_format={"type": "json_object"}, logit_bias=closing)
    assert (json.loads(text), reason) == ({}, "stop")


def test_pydantic_takes_the_formats_that_it_asks_for(server):
    class Record(pydantic.BaseModel):
        wait: datetime.timedelta
        key: pydantic.UUID4
        address: ipaddress.IPv6Address

    class Link(pydantic.BaseModel):
        url: pydantic.HttpUrl

    ends = {3 + ord(sign): 33 for sign in '".'}  # so that strings end soon
    for seed, kind in enumerate([Record, Link] * 3):
        options = {"temperature": 2, "seed": seed, "logit_bias": ends, "extra_body": {"top_k": 0, "min_p": 0}}
        messages = [{"role": "user", "content": "x"}]
        reply = server.client.chat.completions.parse(
            model="", messages=messages, response_format=kind, **options
        )
        assert isinstance(reply.choices[0].message.parsed, kind)
