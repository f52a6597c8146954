"""Embeddings and transcriptions, beside a language model and alone."""

import json

import numpy as np
import openai
import pytest
from marks import real_weights
from recordings import spoken, wav_bytes

SENTENCE = "Thank you very much for your help."
TEXTS = ["A pair of stones", "Flour, ground between them"]
pytestmark = real_weights


@pytest.fixture(scope="module")
def trio(serve, model, minilm, whisper_tiny):
    with serve(
        model,
        "--embedding-model",
        minilm,
        "--strict-model-name",
        "--speech-model",
        whisper_tiny,
        "--audio-limit",
        40,
    ) as server:
        yield server


def embed(server, texts, **options):
    return server.client.embeddings.create(model="", input=texts, **options)


def transcribe(server, audio, **options):
    return server.client.audio.transcriptions.create(model="", file=("talk", audio), **options)


def test_each_task_has_its_model(trio, minilm):
    assert [model.task for model in trio.client.models.list()] == ["language", "embedding", "speech"]
    assert trio.chat("?").choices[0].message.content == "Yes€!"
    error = trio.error("/v1/completions", {"model": minilm.name, "prompt": "x"}, status=404)
    assert error["param"] == "model"


def test_embeddings(trio, quern, minilm):
    printed = quern("embed", minilm, "--lines", "-p", "\n".join(TEXTS))
    expected = np.array([json.loads(line) for line in printed.splitlines()], np.float32)
    ids = [json.loads(quern("tokenize", minilm, "--add-special", "-p", text)) for text in TEXTS]
    # The client asks for base64 unless told otherwise, and its strict mode cannot read that.
    packed = trio.new_client().embeddings.create(model="", input=TEXTS)
    for reply in [
        packed,
        *(embed(trio, each, encoding_format="float", dimensions=384) for each in [TEXTS, ids]),
    ]:
        assert np.array_equal(np.array([item.embedding for item in reply.data], np.float32), expected)
        assert reply.usage.prompt_tokens == sum(map(len, ids))


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": ["x", ""]}, "input[1]"),
        ({"input": "word " * 600}, "input"),
        ({"input": [[10**6]]}, "input[0]"),
        ({"input": ["x"] * 2049}, "input"),
        ({"dimensions": 8}, "dimensions"),
        ({"encoding_format": "int8"}, "encoding_format"),
    ],
)
def test_bad_embeddings(trio, fields, param):
    assert trio.error("/v1/embeddings", {"input": "x"} | fields)["param"] == param


def test_transcripts(trio):
    samples = spoken(SENTENCE)
    audio = wav_bytes(samples, 16000)
    verbose = transcribe(trio, audio, response_format="verbose_json", timestamp_granularities=["segment"])
    assert (verbose.text, verbose.language) == (SENTENCE, "en")
    assert verbose.duration == pytest.approx(len(samples) / 16000, abs=0.02)
    assert [segment.text for segment in verbose.segments] == [SENTENCE]
    subtitles = transcribe(trio, audio, response_format="srt", language="en", temperature=0)
    assert subtitles.startswith("1\n00:00:00,000 --> ") and subtitles.endswith(f"\n{SENTENCE}\n\n")
    assert trio.client.audio.translations.create(model="", file=("talk", audio)).text == SENTENCE


def test_silence_in_each_format(trio):
    silence = wav_bytes(np.zeros(16000), 16000)
    assert transcribe(trio, silence, extra_body={"timestamp_granularities": "segment"}).text == ""
    assert [transcribe(trio, silence, response_format=name) for name in ["text", "vtt"]] == [
        "\n",
        "WEBVTT\n\n",
    ]
    raw = trio.client.audio.transcriptions.with_raw_response
    assert (
        "only the last" in raw.create(model="", file=silence, prompt="word " * 300).headers["Quern-Warning"]
    )


@pytest.mark.parametrize(
    ("options", "param", "status"),
    [
        ({"audio": b"not a recording at all"}, "file", 400),
        ({"audio": b""}, "file", 400),
        ({"audio": wav_bytes(np.zeros(41 * 1000), 1000)}, "file", 413),
        ({"language": "Klingon"}, "language", 400),
        ({"temperature": 3}, "temperature", 400),
        ({"temperature": "1e999"}, "temperature", 400),
        ({"response_format": "diarized_json"}, "response_format", 400),
        ({"timestamp_granularities": ["word"]}, "timestamp_granularities", 400),
        ({"stream": True}, "stream", 400),
        ({"include": ["logprobs"]}, "include", 400),
    ],
    ids=range(10),
)
def test_bad_transcriptions(trio, options, param, status):
    with pytest.raises(openai.APIStatusError) as caught:
        transcribe(trio, **{"audio": wav_bytes(np.zeros(160), 16000)} | options)
    assert (caught.value.param, caught.value.status_code) == (param, status)


def test_the_model_may_be_of_any_task(serve, quern, minilm, whisper_tiny):
    for model, task in [(minilm, "embedding"), (whisper_tiny, "speech")]:
        with serve(model) as server:
            assert [listed.task for listed in server.client.models.list()] == [task]
            assert (
                "no language model" in server.error("/v1/completions", {"prompt": "x"}, status=404)["message"]
            )
    assert "already" in quern.error("serve", minilm, "--embedding-model", minilm, "--port", 0, status=2)


def test_a_real_model_chats_as_run_does_and_calls_a_tool(serve, quern, smollm2):
    question = "Why is the sky blue?"
    city = {"properties": {"city": {"type": "string"}}, "required": ["city"], "additionalProperties": False}
    tool = {"type": "function", "function": {"name": "weather", "parameters": city}}
    with serve(smollm2, "-c", 512, "--temp", 0) as server:
        said = server.chat(question, max_tokens=8).choices[0].message.content
        assert said == quern("run", smollm2, "-p", question, "-n", 8, "--temp", 0)
        reply = server.chat(
            "What is the weather in Paris?", tools=[tool], tool_choice="required", max_tokens=30
        )
        (call,) = reply.choices[0].message.tool_calls
        assert json.loads(call.function.arguments) == {"city": "Paris"}
