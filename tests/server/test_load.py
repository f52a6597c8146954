"""Many clients: batching, the cache, the queue, clients that leave, stopping, and a lost device."""

import json
import resource
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import openai
import pytest
from scripted_model import byte_ids
from served import events_of, read_response, wait_until

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
LONG = 200_000
# It takes minutes to fill such a context, so these end only when their clients leave.
ENDLESS = {"prompt": "a", "max_tokens": LONG}
BENCH = Path(__file__).resolve().parents[2] / "bench"


def prompt_of(length, seed):
    return np.random.default_rng(seed).integers(3, 200, length).tolist()


def greedy(server, prompt):
    """The tokens with their rivals' log-probabilities, and how much of the prompt was in the cache."""
    reply = server.complete(prompt, temperature=0, logprobs=5, extra_body={"ignore_eos": True})
    return reply.choices[0].logprobs, reply.usage.prompt_tokens_details.cached_tokens


def test_a_prompt_alone_among_eight_and_in_other_chunks(serve, noisy):
    prompts = [prompt_of(30 + 23 * index, index) for index in range(8)]
    with serve(noisy, "-np", 1) as server:
        alone = [greedy(server, prompt)[0] for prompt in prompts]
    assert len({str(odds) for odds in alone}) == 8
    for batch in [512, 37, 3]:
        with serve(noisy, "-b", batch) as server, ThreadPoolExecutor(8) as pool:
            assert [odds for odds, _ in pool.map(greedy, [server] * 8, prompts)] == alone
            steps = server.metric("steps_total")
            together = server.complete(prompts, temperature=0, logprobs=5, extra_body={"ignore_eos": True})
            assert [choice.logprobs for choice in together.choices] == alone
            assert batch < 8 or server.metric("steps_total") - steps < 8 * 16


def test_slots_share_a_long_prefix(serve, noisy):
    prefix = prompt_of(640, 0)
    prompts = [prefix + prompt_of(9, seed) for seed in range(1, 4)]
    with serve(noisy) as server:
        cold, cached = greedy(server, prompts[1])
        assert cached == 0
    with serve(noisy, "-c", LONG, "-np", 3) as server:
        # The slot that read the prefix stays busy, so the others must share its pages.
        with closing(server.start(TEXT, ENDLESS | {"prompt": prompts[0], "ignore_eos": True})):
            wait_until(lambda: server.metric("generated_tokens_total") > 0)
            assert greedy(server, prompts[1]) == (cold, 640)
        assert server.metric("prompt_tokens_total") == 640 + 2 * 9


@pytest.mark.parametrize("family", ["gemma 3", "qwen3.5"])
def test_a_new_ending_reuses_a_window_or_a_recurrent_state(serve, tmp_path, family):
    import tokenizers
    from families import VOCABULARY, random_model

    random_model(family).save_pretrained(tmp_path)
    signs = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())[:VOCABULARY]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({sign: id for id, sign in enumerate(signs)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    first, second = (prompt_of(400, 0) + prompt_of(6, seed) for seed in [1, 2])
    with serve(tmp_path, "-c", 512) as server:
        cold, _ = greedy(server, second)
    with serve(tmp_path, "-c", 512) as server:
        assert greedy(server, first)[0] != cold
        warm, cached = greedy(server, second)
    assert warm == cold and 384 <= cached <= 400


@pytest.fixture
def narrow(serve, model):
    with serve(model, "-np", 1, "--queue", 2, "-c", LONG, "-b", 32) as server:
        yield server


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_slot(narrow, stream):
    running = narrow.start(TEXT, ENDLESS | {"stream": stream})
    wait_until(lambda: narrow.metric("generated_tokens_total") > 0)
    read = narrow.metric("prompt_tokens_total")
    with closing(narrow.start(TEXT, {"prompt": "x" * 99, "stream": stream})):
        narrow.wait_for(running_jobs=1, waiting_jobs=1)
    narrow.wait_for(running_jobs=1, waiting_jobs=0, queue_length=1)
    running.close()
    narrow.wait_for(running_jobs=0, queue_length=0)
    assert narrow.metric("prompt_tokens_total") == read and narrow.metric("generated_tokens_total") < LONG

    with closing(narrow.start(TEXT, {"prompt": byte_ids("x") * LONG, "stream": stream})):
        wait_until(lambda: narrow.metric("prompt_tokens_total") > read)
    narrow.wait_for(running_jobs=0, queue_length=0)
    assert narrow.metric("prompt_tokens_total") < LONG
    wait_until(lambda: narrow.metric("requests_total", status="499") == 3)
    assert narrow.complete("?").choices[0].text == " Yes€!"


def test_a_full_queue_refuses_at_once(narrow):
    assert narrow.error(TEXT, {"prompt": "?", "n": 4})["param"] == "n"
    running = narrow.start(TEXT, ENDLESS)
    narrow.wait_for(running_jobs=1)
    narrow.error(TEXT, {"prompt": "?", "n": 3}, status=429)
    waiting = [narrow.start(TEXT, {"prompt": "?"}) for _ in range(2)]
    narrow.wait_for(waiting_jobs=2)
    # Nothing can finish meanwhile, so a refusal that waited for room would never come.
    crowd = [narrow.start(TEXT, {"prompt": "?", "stream": True}) for _ in range(200)]
    assert narrow.get("/health")["status"] == "ok"
    assert {(r.status, r.headers["Retry-After"]) for r in map(read_response, crowd)} == {(429, "1")}
    with pytest.raises(openai.RateLimitError):
        narrow.chat("?")
    running.close()
    assert [json.loads(read_response(each).text)["choices"][0]["text"] for each in waiting] == [" Yes€!"] * 2


def test_the_rest_of_a_reply_goes_ahead_of_later_requests(serve, model):
    tools = [{"type": "function", "function": {"name": name}} for name in ["wake", "sleep"]]
    body = {"messages": [{"role": "user", "content": "?"}], "tools": tools, "tool_choice": "required"}
    with serve(model, "-np", 1, "-c", LONG) as server:
        started = []
        for request in [(TEXT, ENDLESS), (CHAT, body | {"stream": True}), (TEXT, ENDLESS), (TEXT, ENDLESS)]:
            started.append(server.start(*request))
            server.wait_for(running_jobs=1, waiting_jobs=len(started) - 1)
        running, calling, next_one, last = started
        running.close()
        stream = calling.getresponse()
        while b'"name"' not in (line := stream.readline()):
            assert line
        next_one.close()
        assert '"finish_reason":"tool_calls"' in stream.read().decode()
        assert server.metric("generated_tokens_total") < LONG // 2
        for connection in [calling, last]:
            connection.close()


def test_too_many_connections(serve, model, quern, monkeypatch):
    start = quern.start

    def with_few_files(*arguments, **options):
        return start(
            *arguments, **options, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        )

    monkeypatch.setattr(quern, "start", with_few_files)
    with serve(model) as server, ExitStack() as idle:
        assert "only 32 connections" in server.notes
        # A place can come free before the request arrives, since a full server soon closes idle connections.
        for _ in range(5):
            for _ in range(32):
                idle.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            if (response := server.ask("/health")).status != 200:
                break
        assert response.status == 503 and json.loads(response.text)["error"]["code"] == "too_many_connections"
        wait_until(lambda: server.ask("/health").status == 200)


def test_sigterm_finishes_what_was_taken_on(narrow):
    running = narrow.start(TEXT, ENDLESS | {"stream": True})
    stream = running.getresponse()
    waiting = [
        narrow.start(TEXT, {"prompt": "a", "max_tokens": 300, "stream": each}) for each in [False, True]
    ]
    narrow.wait_for(waiting_jobs=2)
    idle = narrow.start("/health")
    narrow.process.send_signal(signal.SIGTERM)
    wait_until(lambda: json.loads(narrow.ask("/health").text)["status"] == "draining")
    assert narrow.error(TEXT, {"prompt": "?"}, status=503)["code"] == "draining"
    generated, text = narrow.metric("generated_tokens_total"), ""
    while len(text) < generated + 100:
        text += json.loads((stream.readline() + stream.readline())[6:])["choices"][0]["text"]
    stream.close()
    running.close()
    whole, streamed = (read_response(each).text for each in waiting)
    assert json.loads(whole)["choices"][0]["text"] == "ba" * 150
    assert "".join(event["choices"][0]["text"] for event in events_of(streamed)) == "ba" * 150
    narrow.finish()
    idle.close()


def test_metrics(serve, model):
    with serve(model, "--alias", 'a "b" \\') as server:
        usages = [server.complete("x" * 99 + "?").usage for _ in range(2)]
        server.error(TEXT, {})
        label = {"model": 'a "b" \\'}
        assert server.metric("generated_tokens_total", **label) == 12
        assert server.metric("cached_tokens_total") == usages[1].prompt_tokens - 1
        assert server.metric("prompt_tokens_total") == usages[0].prompt_tokens + 1
        assert [server.metric("requests_total", endpoint=TEXT, status=s) for s in ["200", "400"]] == [2, 1]
        assert server.metric("request_seconds_bucket", endpoint=TEXT, le="+Inf") == 2
        assert server.metric("first_token_seconds_count") == 2


def test_a_lost_device_is_reported_and_comes_back(on_a_gpu, model):
    with on_a_gpu(model, "-np", 1, "-c", LONG) as server:
        stream = server.chat("a", stream=True)
        next(stream)
        waiting = server.start(TEXT, {"prompt": "?", "stream": True})
        server.wait_for(waiting_jobs=1)
        server.plug.touch()
        with pytest.raises(openai.APIError, match="this GPU is unplugged"):
            list(stream)
        refused = read_response(waiting)
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1") and "unplugged" in refused.text
        assert server.error(TEXT, {"prompt": "?"}, status=503)["code"] == "device_lost"
        health = server.ask("/health")
        assert health.status == 503 and "unplugged" in json.loads(health.text)["models"][0]["error"]
        assert server.metric("model_up") == 0

        server.plug.unlink()
        wait_until(lambda: server.ask("/health").status == 200)
        assert server.complete("?").choices[0].text == " Yes€!" and server.metric("device_losses_total") == 1


def test_an_embedders_device_comes_back_and_may_be_lost_at_the_end(on_a_gpu, model):
    request = ("/v1/embeddings", {"input": "x"})
    with on_a_gpu(model, "--embeddings") as server:
        before = server.get(*request)
        server.plug.touch()
        server.error(*request, status=503)
        server.plug.unlink()
        server.wait_for(model_up=1)
        assert server.get(*request) == before
        server.plug.touch()
        server.error(*request, status=503)


def test_a_short_soak(quern, noisy):
    command = [sys.executable, BENCH / "compare_server.py", noisy, "--quern", quern.path, "--threads", "1"]
    done = subprocess.run([*command, "--soak", "2"], capture_output=True, text=True, env=quern.environment)
    assert done.returncode == 0 and "0 wrong" in done.stdout, done.stdout + done.stderr
