"""Whole models, also on devices of other kinds and with lower limits than the drivers' own."""

import json

import numpy as np
import pytest
from families import TOKENS, logits_of, random_model, row_errors

DISCRETE = 2


@pytest.mark.unsanitized("slow")
def test_greedy_text_on_the_simple_tier(on, smollm2):
    import transformers

    question = "Why is the sky blue?"
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(smollm2)
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    peer = transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype="float32")
    reply = peer.generate(**prompt, max_new_tokens=12, do_sample=False)[0, -12:]

    quern = on(QUERN_VULKAN_TIER="simple")
    text = quern("run", smollm2, "-p", question, "-n", 12, "--temp", 0, "--device", "vulkan")
    assert text == tokenizer.decode(reply)
    calls = quern.calls()
    assert max(calls["bound_bytes"]) <= 128 << 20
    # The prompt is too much work for one submission.
    assert len(calls["early_submission"]) > 10


def test_work_is_split_to_fit_low_limits(on, logits):
    whole = logits(on())
    quern = on(ODD_RANGE=96 << 10, ODD_GROUPS=12)
    assert np.array_equal(logits(quern), whole)
    assert max(quern.calls()["bound_bytes"]) <= 96 << 10 and max(quern.calls()["groups"]) == 12


def test_shared_memory_is_not_copied(on, logits):
    quern = on()
    logits(quern)
    assert sum(quern.calls()["copied_bytes"]) == 0


@pytest.mark.unsanitized("the driver takes a minute over a large device's shapes")
def test_a_device_with_memory_of_its_own(on, logits, tiny):
    quern = on(ODD_TYPE=DISCRETE)
    logits(quern)
    assert sum(quern.calls()["copied_bytes"]) > 0.99 * tiny.stat().st_size


def test_a_step_is_recorded_once(on, model):
    quern = on()

    def recorded(tokens):
        text = quern("run", model, "-p", "a", "-n", tokens, "--device", "vulkan")
        assert text == "ba" * (tokens // 2)
        return len(quern.calls()["groups"])

    recorded(2)  # for the self-test
    assert recorded(4) == recorded(40)


@pytest.mark.unsanitized("slow")
def test_parts_around_the_cpus_experts_share_their_memory(on, tmp_path):
    model, path = random_model("qwen3.5-moe"), tmp_path / "logits.npy"
    model.save_pretrained(tmp_path / "model")
    quern, tokens = on(ODD_TYPE=DISCRETE), TOKENS[:40]
    options = [tmp_path / "model", "--cpu-experts", "-c", 64, "-b", 37]
    assert {each["device"] for each in json.loads(quern("plan", *options, "--json"))["weights"]} == {
        "vulkan:0",
        "cpu",
    }
    quern("logits", *options, "--tokens", ",".join(map(str, tokens)), "-o", path)
    assert np.median(row_errors(np.load(path), logits_of(model, tokens))) < 2e-3
