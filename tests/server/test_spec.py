"""Requests, responses, errors and streams against OpenAI's spec: the file that QUERN_OPENAI_SPEC names."""

import json
import os
from pathlib import Path

import pytest
from openai_spec import Spec, without
from recordings import spoken, wav_bytes
from served import events_of
from urllib3 import encode_multipart_formdata

CHAT, TEXT, EMBEDDINGS = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"
SPEECH = ["/v1/audio/transcriptions", "/v1/audio/translations"]
LEAST = {
    CHAT: {"messages": [{"role": "user", "content": "?"}], "max_tokens": 40},
    TEXT: {"prompt": "?", "max_tokens": 40},
    EMBEDDINGS: {"input": ["A pair of stones", "Flour"]},
}
TOOL = {"type": "function", "function": {"name": "wake", "parameters": {"const": {"hour": 7}}}}
SHAPES = [{}, {"n": 2}, {"max_tokens": 2}, {"stop": "s"}]
WITHOUT_EFFECT = {"user", "metadata", "safety_identifier", "prediction"} | {
    f"prompt_cache_{part}" for part in ["key", "retention", "options"]
}
WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture(scope="module")
def spec():
    if "QUERN_OPENAI_SPEC" not in os.environ:
        pytest.skip("QUERN_OPENAI_SPEC does not name OpenAI's openapi.json")
    return Spec(Path(os.environ["QUERN_OPENAI_SPEC"]))


@pytest.fixture(scope="module")
def trio(spec, serve, model, minilm, whisper_tiny):
    others = ["--embedding-model", minilm, "--speech-model", whisper_tiny]
    with serve(model, "-c", 2048, "--queue", 128, *others) as server:
        yield server


def upload(server, path, audio, **fields):
    body, kind = encode_multipart_formdata({"file": ("talk.wav", audio), "model": "any"} | fields)
    return server.ask(path, body, {"Content-Type": kind})


def check_course(events, choices):
    """What the spec says of a stream in words."""
    *chunks, last = events
    assert len({(event["id"], event["created"], event["model"]) for event in events}) == 1
    assert last["choices"] == [] and last["usage"]["total_tokens"] > 0
    assert all(chunk["usage"] is None for chunk in chunks)
    for index in range(choices):
        own = [choice for chunk in chunks for choice in chunk["choices"] if choice["index"] == index]
        *earlier, reason = [choice["finish_reason"] for choice in own]
        assert reason and not any(earlier)


@pytest.mark.parametrize(
    "fields",
    [*SHAPES, {"logprobs": True, "top_logprobs": 2}, {"tools": [TOOL], "tool_choice": "required"}],
    ids=range(6),
)
def test_chat(spec, trio, fields):
    body = LEAST[CHAT] | fields
    whole = spec.check_response(CHAT, trio.ask(CHAT, body))
    assert ("tool_calls" in whole["choices"][0]["message"]) == ("tools" in fields)
    assert spec.check_response(CHAT, trio.ask(CHAT, body | {"stream": True}))
    check_course(spec.check_response(CHAT, trio.ask(CHAT, body | WITH_USAGE)), fields.get("n", 1))


@pytest.mark.parametrize("fields", [*SHAPES, {"logprobs": 2}, {"echo": True}], ids=range(6))
def test_completions(spec, trio, fields):
    spec.check_response(TEXT, trio.ask(TEXT, LEAST[TEXT] | fields))
    events = events_of(trio.ask(TEXT, LEAST[TEXT] | fields | WITH_USAGE).text)
    check_course(events, fields.get("n", 1))
    # The spec gives chunks the whole response's schema, though its own example and words have these nulls.
    for event in events:
        choices = [each | {"finish_reason": each["finish_reason"] or "stop"} for each in event["choices"]]
        event = (event if event["usage"] else without(event, "usage")) | {"choices": choices}
        spec.check(event, spec.content_of(TEXT)["application/json"]["schema"])


def test_models_and_embeddings(spec, trio):
    ours = ["task", "context_length"]
    assert len(spec.check_response("/v1/models", trio.ask("/v1/models"), ours)["data"]) == 3
    spec.check_response("/v1/models/{model}", trio.ask(f"/v1/models/{trio.name}"), ours)
    assert len(spec.check_response(EMBEDDINGS, trio.ask(EMBEDDINGS, LEAST[EMBEDDINGS]))["data"]) == 2


@pytest.mark.parametrize("path", SPEECH)
def test_speech(spec, trio, path):
    audio = wav_bytes(spoken("Thank you very much for your help."), 16000)
    assert spec.check_response(path, upload(trio, path, audio))["text"]
    verbose = upload(trio, path, audio, response_format="verbose_json")
    assert spec.check_response(path, verbose, ["task"])["segments"]


def answer_to(spec, server, path, name, value):
    """The error that one parameter causes, if it does."""
    if path in SPEECH:
        text = value if isinstance(value, str) else json.dumps(value)
        response = upload(server, path, wav_bytes([0] * 160, 16000), **{name: text})
    else:
        company = {"logprobs": True} if name == "top_logprobs" else {}
        response = server.ask(path, LEAST[path] | company | {name: value})
    if response.status == 200:
        return None
    error = spec.check_error(json.loads(response.text))
    assert response.status == 400 and error["param"].startswith(name), (name, value, error)
    return error


@pytest.mark.parametrize("path", [*LEAST, *SPEECH])
def test_each_parameter_takes_its_default_and_is_named_when_wrong(spec, trio, path):
    for name, schema in spec.parameters(path).items():
        if not answer_to(spec, trio, path, name, [{"no": "such value"}]):
            assert name in WITHOUT_EFFECT or (
                path in SPEECH and name in ["model", "prompt"]
            )  # both are any text
        # This model's template has no reasoning to set.
        if (default := schema.get("default")) is not None and name != "reasoning_effort":
            value = default[0] if path in SPEECH and isinstance(default, list) else default
            assert answer_to(spec, trio, path, name, value) is None, name


@pytest.mark.parametrize("path", [CHAT, TEXT])
@pytest.mark.parametrize("name", ["temperature", "top_p", "frequency_penalty", "presence_penalty", "n"])
def test_a_number_has_the_same_range(spec, trio, path, name):
    schema = spec.parameters(path)[name]
    step = 1 if schema["type"] == "integer" else 0.01
    for bound, beyond in [(schema["minimum"], -step), (schema["maximum"], step)]:
        assert answer_to(spec, trio, path, name, bound) is None
        assert answer_to(spec, trio, path, name, bound + beyond)


def test_errors(spec, serve, model):
    with serve(model, "--api-key", "right", "--strict-model-name", "-c", 64, key="right") as server:
        for status, *request in [
            (400, CHAT, b"{"),
            (400, TEXT, {"prompt": "x" * 99}),
            (401, "/v1/models", None, {"Authorization": "Bearer wrong"}),
            (403, "/v1/models", None, {"Origin": "https://example.org"}),
            (404, "/v1/models/other"),
            (404, "/v1/nothing"),
            (405, CHAT),
            (413, TEXT, b"", {"Content-Length": str(10**12)}),
        ]:
            response = server.ask(*request)
            assert (response.status, response.headers.get_content_type()) == (status, "application/json")
            spec.check_error(json.loads(response.text))


def test_a_full_queue_and_a_failure_within_a_stream(spec, on_a_gpu, model):
    with on_a_gpu(model, "-np", 1, "--queue", 0, "-c", 65536) as server:
        connection = server.start(CHAT, {"messages": [{"role": "user", "content": "a"}], "stream": True})
        stream = connection.getresponse()
        full = server.ask(TEXT, LEAST[TEXT])
        described = spec.follow(spec.operation(TEXT)["responses"][str(full.status)])
        spec.check(json.loads(full.text), described["content"]["application/json"]["schema"])
        spec.check(int(full.headers["Retry-After"]), described["headers"]["Retry-After"]["schema"])

        server.plug.touch()
        *_, failure, after = stream.read().decode().split("\n\n")
        connection.close()
        assert after == "" and spec.check_error(json.loads(failure.removeprefix("data: ")))
        lost = server.ask(TEXT, LEAST[TEXT])
        assert lost.status == 503 and spec.check_error(json.loads(lost.text))
