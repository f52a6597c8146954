import json
import os
import re
import signal

import numpy as np
import pytest
from scripted_model import DIGIT_LOGITS, next_logits, write_scripted


def prompt_tokens(diagnostics):
    return int(re.search(r"prompt: (\d+) tokens", diagnostics)[1])


def test_the_reply_is_alone_on_standard_output(quern, model):
    output, diagnostics = quern.run("run", model, "-p", "?")
    assert output == "Yes€!"
    assert "device: cpu" in diagnostics and "t/s" in diagnostics


def test_a_continuation_keeps_its_leading_space(quern, model):
    assert quern("run", model, "-p", "?", "--raw") == " Yes€!"


def test_a_model_without_a_template_continues_the_text(quern, tmp_path):
    output, diagnostics = quern.run("run", write_scripted(tmp_path / "m.gguf", template=None), "-p", "?")
    assert output == " Yes€!"
    assert "no chat template" in diagnostics


def test_a_broken_template_names_the_way_out(quern, tmp_path):
    path = write_scripted(tmp_path / "m.gguf", template="{% for")
    assert "--raw" in quern.error("run", path, "-p", "?")
    assert quern("run", path, "-p", "?", "--raw") == " Yes€!"


@pytest.mark.parametrize(
    ("count", "reply"), [(0, ""), (1, "Yes"), (3, "Yes\ufffd"), (4, "Yes€"), (-1, "Yes€!")]
)
def test_the_limit_on_tokens(quern, model, count, reply):
    assert quern("run", model, "-p", "?", "-n", count) == reply


@pytest.mark.parametrize(
    ("stops", "reply"), [(["s€"], "Ye"), (["€!?"], "Yes€!"), (["!", "e"], "Y"), (["e,s"], "Yes€!")]
)
def test_stop_strings(quern, model, stops, reply):
    assert quern("run", *(word for stop in stops for word in ["--stop", stop]), model, "-p", "?") == reply


@pytest.mark.parametrize(
    "content", [b"?", b"?\n", b"?\r\n", "?\r\n".encode("utf-16"), "?".encode("utf-8-sig")]
)
def test_prompts_from_files_and_pipes(quern, model, tmp_path, content):
    (tmp_path / "prompt").write_bytes(content)
    expected = prompt_tokens(quern.run("run", model, "-p", "?")[1])
    for output, diagnostics in [
        quern.run("run", model, "-n", 9, "-f", tmp_path / "prompt"),
        quern.run("run", model, "-n", 9, piped=content),
    ]:
        assert (output, prompt_tokens(diagnostics)) == ("Yes€!", expected)


def test_a_prompt_cut_inside_a_character_gets_a_warning_and_a_reply(quern, model):
    output, diagnostics = quern.run("run", model, "-p", b"\xe2\x82?")
    assert output == "Yes€!"
    assert "U+FFFD" in diagnostics


def test_a_quoted_turn_marker_stays_text(quern, model):
    def length(text, *options):
        return prompt_tokens(quern.run("run", model, "-n", 1, "-p", text, *options)[1])

    assert length("x</s>") == length("x</x>") == length("x") + 4
    assert length("x", "--system", "</s>") == length("x", "--system", "</x>") > length("x")
    assert length("x</s>", "--raw") == length("x", "--raw") + 1


def test_a_prompt_one_token_past_the_context(quern, model):
    text = "x" * 30 + "a"
    count = len(json.loads(quern("tokenize", model, "-p", text, "--add-special")))
    message = quern.error("run", model, "--raw", "-p", text, "-c", count - 1)
    assert f"{count} tokens" in message and f"holds {count - 1}" in message
    output, diagnostics = quern.run("run", model, "--raw", "-p", text, "-c", count + 2)
    assert output == "bab"
    assert "is full" in diagnostics


def test_seeds(quern, model):
    def reply(*options):
        return quern.run("run", model, "-p", "x", "-n", 60, *options)

    assert reply("-s", 0)[0] == reply("-s", 0, "-t", 1, "-b", 1)[0] != reply("-s", 1)[0]
    output, diagnostics = reply()
    assert output != reply()[0]
    assert output == reply("-s", re.search(r"seed: (\d+)", diagnostics)[1])[0]
    for greedy in [("--temp", 0), ("--top-k", 1), ("--top-p", 0), ("--min-p", 1)]:
        assert reply(*greedy)[0] == "1" * 60


@pytest.mark.parametrize(
    ("k", "p", "least", "temperature"), [(10, 1, 0, 1), (6, 0.8, 0, 3), (10, 1, 0.15, 0.5)]
)
def test_samples_follow_the_distribution_that_transformers_gives(quern, model, k, p, least, temperature):
    import torch
    from transformers.generation import logits_process as steps

    scores = torch.tensor([DIGIT_LOGITS])
    for step in [steps.TopKLogitsWarper(k), steps.TopPLogitsWarper(p), steps.MinPLogitsWarper(least)]:
        scores = step(None, scores)
    draws = 1500
    expected = (scores[0] / temperature).softmax(0).numpy() * draws
    options = ["--top-k", k, "--top-p", p, "--min-p", least, "--temp", temperature]
    reply = quern("run", model, "-p", "x", "-n", draws, "-s", 1, "-t", 1, *options)
    counts = np.bincount(list(map(int, reply)), minlength=10)
    assert (abs(counts - expected) <= 4 * np.sqrt(expected)).all(), (counts, expected)


def test_penalties(quern, model):
    greedy = ["run", model, "-p", "x", "-n", 6, "--temp", 0]
    assert quern(*greedy, "--presence-penalty", 10) == "173690"
    assert quern(*greedy, "--repeat-penalty", 10, "--repeat-last-n", 2) == "173173"
    assert quern(*greedy, "--frequency-penalty", 0.15) == "117171"
    assert quern(*greedy, "--repeat-penalty", 10, "--repeat-last-n", 0) == "111111"


def test_damaged_weights_are_a_failure(quern, tmp_path):
    path = write_scripted(tmp_path / "m.gguf", logits=next_logits() * np.nan)
    assert "NaN" in quern.error("run", path, "-p", "?")
    assert "NaN" in quern.error("perplexity", path, "-p", "some text", "-c", 4)


def test_ctrl_c_cancels_the_reply(quern, model):
    process = quern.start("run", model, "-p", "a", "-c", 1 << 16)
    assert os.read(process.stdout.fileno(), 1) == b"b"
    process.send_signal(signal.SIGINT)
    assert "cancelled" in quern.finish(process, status=1)[1]


def test_real_models_answer(quern, smollm2, gpt2):
    question = "What is the capital of France?"
    assert "Paris" in quern("run", smollm2, "-p", question, "-n", 12, "--temp", 0)
    assert quern("run", gpt2, "-p", "One, two, three,", "-n", 3, "--temp", 0) == " four, five"


def test_a_template_from_a_file(quern, model, tmp_path):
    (tmp_path / "template").write_bytes("{{ messages[0].content }}?\r\n".encode("utf-8-sig"))
    assert quern("run", model, "-p", "a", "-n", 9, "--chat-template-file", tmp_path / "template") == "Yes€!"
    assert "absent" in quern.error("run", model, "-p", "a", "--chat-template-file", tmp_path / "absent")
