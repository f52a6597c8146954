"""Workers on loopback."""

import json
import signal
import time
from collections import Counter
from pathlib import Path

import numpy as np
import openai
import pytest
from families import TOKENS, random_model
from served import Served, wait_until
from workers import Relay


def devices(*workers):
    return ["--device", ",".join(each.name for each in workers)]


def layers_on(quern, model, *options):
    weights = json.loads(quern("plan", model, "--json", *options))["weights"]
    return Counter(weight["device"] for weight in weights if "attn_q" in weight["name"])


@pytest.mark.unsanitized("the suite takes minutes")
def test_the_conformance_suite_passes_through_a_worker(quern, worker):
    report = json.loads(quern("check", "--json", *devices(worker("--no-cache"))))
    assert report["passed"] > 300 and report["failed"] == 0
    assert not any(op["skipped"] for op in report["devices"][0]["ops"])


def test_logits_are_those_of_a_local_run(worker, logits, tiny):
    first, second, third = worker(), worker(), worker()
    local = logits(tiny)
    for options in [devices(first), devices(first, second), ["--device", f"{first.name},cpu,{third.name}"]]:
        assert np.array_equal(logits(tiny, *options), local)
    assert np.array_equal(logits(tiny, *devices(first, second, third), "-b", 7), local)


@pytest.mark.parametrize("family", ["gemma 3", "qwen3.5-moe"])
def test_windows_and_states_survive_overlapping_steps(worker, logits, tmp_path, family):
    random_model(family).save_pretrained(tmp_path / "model")
    local = logits(tmp_path / "model", tokens=TOKENS)
    assert np.array_equal(
        logits(tmp_path / "model", *devices(worker(), worker()), "-b", 37, tokens=TOKENS), local
    )


def test_layers_follow_free_memory(quern, worker, tiny):
    small, large = worker("--client-memory", "100M"), worker("--client-memory", "300M")
    assert layers_on(quern, tiny, *devices(small, large)) == {small.name: 1, large.name: 3}
    assert layers_on(quern, tiny, *devices(small, large), "--gpu-memory", "90M") == {
        small.name: 2,
        large.name: 2,
    }
    assert layers_on(quern, tiny, *devices(small, large), "-ngl", 1) == {"cpu": 3, large.name: 1}
    crumb = worker("--client-memory", "3M")
    assert "not every device gets a layer" in quern.run("plan", tiny, *devices(crumb, large))[1]
    error = quern.error("plan", tiny, *devices(small, large), "--gpu-memory", "1M", "-ngl", 4)
    assert "room for 0 of the model's 4 layers" in error


def test_a_worker_takes_what_the_plan_gives_it(quern, worker, tiny):
    """To the byte, so that a model which fills its workers still loads."""
    options = [tiny, "-c", 512]
    (planned,) = json.loads(quern("plan", *options, "--json", *devices(worker())))["devices"]
    needed = planned["weight_bytes"] + planned["state_bytes"] + planned["scratch_bytes"]
    for room, is_shared in [(needed, False), (needed - 1, True)]:
        lender = worker("--client-memory", room)
        notes = quern.run("bench", *options, "-p", 512, "-n", 0, "-r", 1, *devices(lender))[1]
        assert ("layers go to cpu" in notes) == is_shared


def test_experts_go_to_a_cpu_that_is_named_first(quern, worker, tmp_path):
    random_model("qwen3.5-moe").save_pretrained(tmp_path / "model")
    lender = worker()
    options = ["--cpu-experts", "--json", "--device", f"cpu,{lender.name}"]
    weights = json.loads(quern("plan", tmp_path / "model", *options))["weights"]
    assert {weight["device"] for weight in weights} == {"cpu", lender.name}
    assert {weight["device"] for weight in weights if "_exps" in weight["name"]} == {"cpu"}


def test_a_step_is_one_small_message_for_each_worker(quern, worker, tiny):
    relays = [Relay(worker()), Relay(worker())]

    def messages(tokens):
        before = [len(relay.requests) for relay in relays]
        quern("bench", tiny, *devices(*relays), "-p", 0, "-n", tokens, "-r", 1, "-c", 64, "--no-warmup")
        return np.array([len(relay.requests) for relay in relays]) - before

    messages(1)
    assert list(messages(30) - messages(10)) == [20, 20]
    # Ids and logits of the likeliest 128, where all the logits have 4,096 bytes.
    assert 1024 < max(relays[0].replies[-10:]) < 1100


@pytest.fixture
def sent(worker, logits, tiny):
    """The part of the model that a load sends to a new worker with these options."""

    def load(*options):
        relay = Relay(worker(*options))
        assert np.array_equal(logits(tiny, *devices(relay), tokens=[1, 2]), logits(tiny, tokens=[1, 2]))
        return sum(relay.requests) / tiny.stat().st_size

    return load


def test_a_second_load_sends_no_weights(sent, tmp_path):
    assert sent() > 0.99 and sent() < 0.05 and sent("--no-cache") > 0.99
    largest = max((tmp_path / "cache/worker-weights-1").iterdir(), key=lambda file: file.stat().st_size)
    largest.write_bytes(bytes(largest.stat().st_size))
    assert 0.05 < sent() < 0.3


def test_a_cache_that_is_too_small_keeps_what_it_can(quern, worker, sent, model, tiny, tmp_path):
    size = tiny.stat().st_size * 3 // 4
    lender = worker("--cache-size", size)
    quern("run", model, "-p", "?", *devices(lender))
    assert any("raise --cache-size" in lender.process.stderr.readline() for _ in range(2))
    # The other model's pieces make way.
    assert sent("--cache-size", size) > 0.99 and 0.25 < sent("--cache-size", size) < 0.4
    assert sum(file.stat().st_size for file in (tmp_path / "cache/worker-weights-1").iterdir()) <= size


def test_a_prompts_steps_overlap(quern, worker, tiny, tmp_path):
    options = ["-p", 1024, "-n", 0, "-r", 1, "--no-warmup", "--trace", tmp_path / "trace.json"]
    relays = [Relay(worker()), Relay(worker())]
    order = []
    for relay in relays:
        relay.requests, relay.replies = Noted(order, +1), Noted(order, -1)
    assert "matmul" in quern.run("bench", tiny, *devices(*relays), *options)[1]
    assert max(np.cumsum(order)) == 2


class Noted:
    def __init__(self, log, change):
        self.append = lambda size: log.append(change)


def test_other_commands(quern, worker, model, minilm, tiny):
    first, second = worker(), worker()
    assert quern("run", model, "-p", "?", *devices(first)) == "Yes€!"
    embed = ["embed", minilm, "-p", "hello there"]
    assert quern(*embed, *devices(first, second)) == quern(*embed)
    quern("verify", tiny, "-c", 100, *devices(first))


def test_a_worker_with_several_devices(quern, worker, build, tiny, logits):
    local = logits(tiny)
    quern.environment["QUERN_BACKEND_PATH"] = f"{build}/lib/quern:{build}/tests/plugins/gpu"
    both = worker("--device", "gpu,cpu")
    assert both.names == [both.name, both.name + "/1"]
    assert set(layers_on(quern, tiny, *devices(both), "--gpu-memory", "1G")) == set(both.names)
    assert np.array_equal(logits(tiny, "--device", both.names[1]), local)
    assert "numbered 0 to 1" in quern.error("plan", tiny, "--device", both.name + "/2")


def mebibytes_of(lender, kind):
    return int(Path(f"/proc/{lender.process.pid}/status").read_text().split(f"{kind}:")[1].split()[0]) / 1024


def test_what_a_client_held_is_freed_when_it_is_killed(quern, worker, tiny):
    lender = worker()
    idle = mebibytes_of(lender, "VmData")
    # The cache takes 1 GiB, which is never touched.
    client = quern.start("bench", tiny, *devices(lender), "-c", 2**19, "-r", 100000)
    lender.wait_for_clients(1)
    wait_until(lambda: mebibytes_of(lender, "VmData") > idle + 1024)
    client.kill()
    client.communicate()
    lender.wait_for_clients(0)
    assert mebibytes_of(lender, "VmData") < idle + 512
    lender.process.terminate()
    assert lender.process.wait(10) == 0


def test_a_worker_that_is_killed_or_frozen_is_named_in_time(quern, worker, tiny):
    ends = {signal.SIGKILL: worker(), signal.SIGSTOP: worker()}
    relays = {number: Relay(lender) for number, lender in ends.items()}
    sound = worker()
    clients = {n: quern.start("bench", tiny, *devices(sound, relays[n]), "-r", 100000) for n in ends}
    while any(len(relay.replies) < 100 for relay in relays.values()):
        assert all(client.poll() is None for client in clients.values())
        time.sleep(0.05)
    start = time.monotonic()
    for number, lender in ends.items():
        lender.process.send_signal(number)
    late = quern.start("plan", tiny, *devices(ends[signal.SIGSTOP]))
    for number, client in clients.items():
        assert f"lost the worker {relays[number].name}: " in quern.finish(client, 1)[1]
    assert f"cannot use the worker {ends[signal.SIGSTOP].name}: " in quern.finish(late, 1)[1]
    assert time.monotonic() - start < 15
    assert "check that `quern worker` runs there" in quern.error("plan", tiny, *devices(ends[signal.SIGKILL]))


def test_the_server_answers_503_until_its_worker_is_back(quern, worker, model):
    lender = worker()
    request = "/v1/chat/completions", {"messages": [{"role": "user", "content": "?"}]}
    with Served(quern, model, "-c", 4096, *devices(lender)) as server:
        for _ in range(2):
            upload = server.start(request[0], b"{", {"Content-Length": "1000000"})
            assert server.get(*request)["choices"][0]["message"]["content"] == "Yes€!"
            stream = server.chat("a", stream=True)
            next(stream)
            lender.kill()
            with pytest.raises(openai.APIError, match=lender.name):
                list(stream)
            assert lender.name in server.error(*request, status=503)["message"]
            assert server.ask("/health").status == 503
            short = worker("--port", lender.port, "--client-memory", "1M")
            wait_until(lambda: "does not load as it did" in server.error(*request, status=503)["message"])
            short.kill()
            lender = worker("--port", lender.port)
            wait_until(lambda: server.ask("/health").status == 200)
            upload.close()
        assert server.chat("?").choices[0].message.content == "Yes€!"


def test_an_idle_server_sees_its_worker_go_and_come(quern, worker, model, minilm, whisper_tiny):
    lender = worker("--no-cache")
    with Served(
        quern, model, "--embedding-model", minilm, "--speech-model", whisper_tiny, *devices(lender)
    ) as server:
        lender.kill()
        server.wait_for(model_up=0)
        assert lender.name in server.ask("/health").text
        worker("--no-cache", "--port", lender.port)
        server.wait_for(model_up=3)
        assert server.chat("?").choices[0].message.content == "Yes€!"


def test_tokens_and_certificates(quern, worker, model, certificate):
    trusted, tls = certificate
    command = ["run", model, "-p", "?", *devices(worker("--token", "open-sesame", *tls))]
    assert "QUERN_REMOTE_CA" in quern.error(*command)
    quern.environment["QUERN_REMOTE_CA"] = str(tls[-1])
    assert "key.pem is not a PEM file with a CERTIFICATE" in quern.error(*command)
    quern.environment["QUERN_REMOTE_CA"] = str(trusted)
    for token in ["", "open-sesam"]:
        assert "refuses the token" in quern.error(
            *command, env=quern.environment | {"QUERN_REMOTE_TOKEN": token}
        )
    assert quern(*command, env=quern.environment | {"QUERN_REMOTE_TOKEN": "open-sesame"}) == "Yes€!"


def test_mistakes_are_named(quern, worker, model, certificate):
    assert "may be in use" in quern.error("worker", "--port", worker().port)
    assert "give both" in quern.error("worker", *certificate[1][:2])
    assert "not a PEM file" in quern.error("worker", "--tls-cert", model, "--tls-key", model)
    for options, variables in [(["--token", ""], {}), ([], {"QUERN_REMOTE_TOKEN": ""})]:
        error = quern.error("worker", "--port", 0, *options, env=quern.environment | variables, status=2)
        assert "the token is empty" in error
    assert "cannot offer reference" in quern.error("worker", "--device", "reference")
    for name in ["remote", "remote:", "remote:localhost", "remote:localhost:70000", "remote:::1:7"]:
        assert "give HOST:PORT" in quern.error("plan", model, "--device", name)
