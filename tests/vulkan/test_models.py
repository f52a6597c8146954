"""Whole models, also on devices of other kinds and with lower limits than the drivers' own."""

import numpy as np
import pytest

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
