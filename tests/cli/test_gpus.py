"""Sampling on a GPU and splitting a model, on tests/runtime/gpu_plugin.cpp's two pretend GPUs.

They run the CPU's baseline kernels, so every result must equal that variant's, bit for bit.
"""

import json

import numpy as np
import pytest
from families import random_model
from image_models import picture, save_random
from marks import real_weights
from recordings import spoken, wav_bytes
from scripted_model import DIGIT_LOGITS, TOKENS, byte_ids, next_logits, write_scripted
from tiny_models import LAYERS

MARGIN = 512 << 20
CONTEXT = ["-c", 100, "-b", 16]


@pytest.fixture(autouse=True)
def environment(quern, build):
    quern.environment["QUERN_BACKEND_PATH"] = f"{build}/tests/plugins/gpu:{build}/lib/quern"
    quern.environment["QUERN_CPU_VARIANT"] = "baseline"
    return quern.environment


@pytest.fixture(scope="module")
def rambler(tmp_path_factory):
    """Says letters at random, and never ends."""
    logits = np.random.default_rng(0).normal(0, 1, (len(TOKENS), len(TOKENS)))
    logits[:, 3 + ord("A") : 3 + ord("z")] += 2
    logits[:, :3] = -30
    return write_scripted(tmp_path_factory.mktemp("rambler") / "model.gguf", logits=logits, noise=0.002)


@pytest.fixture
def plan(quern, llama):
    return lambda *options: json.loads(quern("plan", llama, "--json", *CONTEXT, *options))


@pytest.fixture
def logits(quern, llama, tmp_path):
    """And the warnings."""

    def evaluate(*options):
        tokens = ",".join(map(str, range(5, 45)))
        path = tmp_path / "logits.npy"
        diagnostics = quern.run("logits", llama, "--tokens", tokens, "-o", path, *CONTEXT, *options)[1]
        return np.load(path).tobytes(), warnings_in(diagnostics)

    return evaluate


def warnings_in(diagnostics):
    return [line for line in diagnostics.splitlines() if line.startswith("warning: ")]


def entry_for(plan, name="gpu:0"):
    (device,) = (device for device in plan["devices"] if device["name"] == name)
    return device


def bytes_on(plan, name="gpu:0"):
    device = entry_for(plan, name)
    return device["weight_bytes"] + device["state_bytes"] + device["scratch_bytes"]


def split_of(plan):
    return [(share["device"], share["layers"]) for share in plan["split"]]


@pytest.mark.parametrize(
    "options, picked_on_device",
    [
        ("--temp 0", True),
        ("", True),
        ("--top-k 128 --temp 3 --top-p 1 --min-p 0", True),
        ("--repeat-penalty 1.5 --frequency-penalty 0.3 --presence-penalty 1", True),
        ("--top-k 110 --repeat-penalty 3", False),  # it is until 19 tokens are penalised
        ("--top-k 129", False),
        ("--top-k 0", False),
        ("--temp 0 --presence-penalty -4", False),
    ],
)
def test_a_gpu_samples_as_the_cpu_does(quern, environment, rambler, options, picked_on_device):
    words = ["run", rambler, "--raw", "-p", "Hi", "-n", 60, "-t", 1, *CONTEXT, *options.split()]
    for seed in range(3):
        expected = quern(*words, "-s", seed, "--device", "cpu")
        assert len(expected) > 40 and quern(*words, "-s", seed) == expected
    environment["QUERN_TEST_MOST_COPIED"] = str(128 * 8)
    diagnostics = quern.run(*words, "-s", 0, status=0 if picked_on_device else 1)[1]
    assert picked_on_device or f"copies {4 * len(TOKENS)} bytes" in diagnostics


def test_suppressed_tokens_leave_the_choice_on_the_gpu(quern, environment, tmp_path):
    *_, fourth, third, second, first = map(str, np.argsort(DIGIT_LOGITS))
    path = write_scripted(tmp_path / "m.gguf", suppressed=byte_ids(first + second))
    environment["QUERN_TEST_MOST_COPIED"] = str(128 * 8)
    words = ["run", path, "--raw", "-p", "0", "-n", 30, "-s", 0, *CONTEXT]
    assert quern(*words, "--temp", 0) == 30 * third
    assert set(quern(*words, "--top-k", 2)) == {third, fourth}


def test_one_nan_among_a_gpus_logits_is_an_error(quern, tmp_path):
    logits = next_logits()
    logits[:, 250] = np.nan
    path = write_scripted(tmp_path / "m.gguf", logits=logits)
    for options in [[], ["--temp", 0], ["--top-k", 0]]:
        assert "NaN" in quern.error("run", path, "-p", "?", *options)


def test_bench_fetches_only_the_likeliest(quern, environment, llama):
    environment["QUERN_TEST_MOST_COPIED"] = str(3 * 128 * 8)
    tests = json.loads(quern("bench", llama, "-p", 9, "-n", 4, "-r", 1, "--parallel", 3, "-o", "json"))
    assert [(test["n_prompt"], test["n_gen"]) for test in tests] == [(9, 0), (0, 4)]


def test_a_gpu_without_top_k_says_so(quern, model):
    output, diagnostics = quern.run("run", model, "-p", "?", "--disable", "top_k")
    (warning,) = warnings_in(diagnostics)
    assert output == "Yes€!" and "picked on the host and not on gpu:0" in warning


def test_perplexity_and_verify(quern, environment, plan, llama, rambler):
    words = ["perplexity", rambler, "-p", "some words to score, " * 3, "-c", 16]
    assert quern(*words) == quern(*words, "--device", "cpu")
    assert "gpu:0 agrees with cpu" in quern("verify", llama, "-c", 20)
    environment["QUERN_TEST_GPU0"] = str(MARGIN + bytes_on(plan("-ngl", 2)))
    output, diagnostics = quern.run("verify", llama, "-c", 20, "--device", "gpu:0")
    assert "gpu:0 agrees with cpu" in output and "2 to gpu:0" in diagnostics


def test_a_model_that_fits_stays_on_the_first_gpu(environment, plan, logits):
    whole = plan()
    assert whole["split"] == whole["fallbacks"] == [] and {"top_k", "take"} <= kernels_of(whole)
    environment["QUERN_TEST_GPU0"] = str(MARGIN + bytes_on(whole))
    environment["QUERN_TEST_GPU1"] = "busy"
    assert plan() == plan("-ngl", -1) == plan("-ngl", LAYERS) == plan("-ngl", 999) == whole
    assert logits() == (logits("--device", "cpu")[0], [])


def kernels_of(plan):
    return {kernel["name"] for kernel in plan["kernels"]}


@pytest.mark.parametrize("layers", range(1, LAYERS))
def test_the_most_layers_that_fit_go_to_the_gpu(quern, environment, plan, logits, llama, layers):
    expected = logits("--device", "cpu")[0]
    asked = plan("-ngl", layers)
    assert split_of(asked) == [("cpu", LAYERS - layers), ("gpu:0", layers)] and asked["fallbacks"] == []
    last = [f"blk.{layer}." for layer in range(LAYERS - layers, LAYERS)]
    for weight in asked["weights"]:
        assert weight["device"] == ("gpu:0" if weight["name"].startswith(("output", *last)) else "cpu")
    assert logits("-ngl", layers) == (expected, [])

    one_gpu = ["--device", "gpu:0"]
    least, too_much = bytes_on(asked), bytes_on(plan("-ngl", layers + 1))
    assert plan(*one_gpu, "--gpu-memory", least) == plan(*one_gpu, "--gpu-memory", too_much - 1) == asked
    assert ("gpu:0", layers) not in split_of(plan(*one_gpu, "--gpu-memory", least - 1))

    environment["QUERN_TEST_GPU0"] = str(MARGIN + too_much - 1)
    actual, (warning,) = logits(*one_gpu)
    assert actual == expected and "512.00 MiB is left to the driver" in warning
    assert f"{LAYERS - layers} of its {LAYERS} layers go to cpu, {layers} to gpu:0" in warning
    assert f"{LAYERS - layers} on cpu, {layers} on gpu:0" in quern("plan", llama, *CONTEXT, *one_gpu)
    assert f"at most {layers} GPU layers" in quern.error(
        "plan", llama, *CONTEXT, *one_gpu, "-ngl", layers + 1
    )

    # A budget may use the margin, and then the plan is all that the GPU has.
    environment["QUERN_TEST_GPU0"] = str(least)
    actual, (warning,) = logits(*one_gpu, "--gpu-memory", "1G")
    assert actual == expected and f"{layers} to gpu:0" in warning


def test_experts_on_the_cpu(quern, tmp_path):
    random_model("qwen3.5-moe").save_pretrained(tmp_path / "model")

    def run(*options):
        arguments = [tmp_path / "model", *CONTEXT, *options]
        path, tokens = tmp_path / "logits.npy", ",".join(map(str, range(5, 45)))
        assert warnings_in(quern.run("logits", *arguments, "--tokens", tokens, "-o", path)[1]) == []
        return np.load(path).tobytes(), json.loads(quern("plan", *arguments, "--json"))

    (expected, whole), (found, apart) = run(), run("--cpu-experts")
    assert found == expected
    for weight in apart["weights"]:
        assert (weight["device"] == "cpu") == ("_exps" in weight["name"]), weight
    # Five parts on the GPU share one scratch memory.
    assert 0 < entry_for(apart)["scratch_bytes"] <= entry_for(whole)["scratch_bytes"]


def test_the_context_counts(quern, plan, llama):
    budget = ["--device", "gpu:0", "--gpu-memory", bytes_on(plan())]
    assert plan(*budget)["split"] == []
    for larger in [["-c", 200], ["-b", 32], ["--parallel", 2]]:
        assert split_of(plan(*budget, *larger))[0][0] == "cpu"
    bench = ["bench", llama, "-p", 0, "-n", 1, "-r", 1, "-b", 16, *budget]
    assert not warnings_in(quern.run(*bench, "-d", "0,99")[1])
    assert "go to cpu" in quern.run(*bench, "-d", "0,200")[1]


def test_no_layers_leave_the_gpu_alone(quern, environment, plan, logits, model):
    on_cpu = plan("--device", "cpu")
    assert "top_k" not in kernels_of(on_cpu)
    for options in [["--device", "gpu:0", "-ngl", 0], ["--gpu-memory", "1.5KiB"]]:
        assert plan(*options) == on_cpu | {"split": [{"device": "cpu", "layers": LAYERS}]}
    output, diagnostics = quern.run("run", model, "-p", "?", "--gpu-memory", "1m")
    (warning,) = warnings_in(diagnostics)
    assert output == "Yes€!" and "device: cpu" in diagnostics and "a budget of 1.00 MiB" in warning
    environment["QUERN_TEST_GPU0"] = "busy"
    assert logits("-ngl", 0) == (logits("--device", "cpu")[0], [])


def test_two_gpus(quern, environment, plan, logits, llama):
    expected = logits("--device", "cpu")[0]
    one_layer, two_layers = (bytes_on(plan("-ngl", layers)) for layers in [1, 2])
    environment["QUERN_TEST_GPU0"] = str(MARGIN + one_layer)
    assert split_of(plan()) == split_of(plan("-ngl", -1)) == [("gpu:1", 3), ("gpu:0", 1)]
    assert split_of(plan("-ngl", 2)) == [("cpu", 2), ("gpu:1", 1), ("gpu:0", 1)]
    assert split_of(plan("--device", "gpu:1,gpu:0")) == []

    environment["QUERN_TEST_GPU1"] = str(MARGIN + two_layers)
    assert split_of(plan()) == [("cpu", 1), ("gpu:1", 2), ("gpu:0", 1)]
    assert split_of(plan("--device", "gpu:1,gpu:0")) == [("cpu", 1), ("gpu:0", 1), ("gpu:1", 2)]
    actual, (warning,) = logits()
    assert actual == expected and "1 of its 4 layers go to cpu, 2 to gpu:1, 1 to gpu:0" in warning
    assert "at most 3 GPU layers" in quern.error("plan", llama, *CONTEXT, "-ngl", -1)

    environment["QUERN_TEST_GPU0"] = "0"
    assert split_of(plan()) == [("cpu", 2), ("gpu:1", 2)]
    moved = plan("--disable", "rope", "-ngl", 1)["fallbacks"]
    assert [(fallback["op"], fallback["device"]) for fallback in moved] == 2 * [("rope", "cpu")]
    environment["QUERN_TEST_GPU1"] = "busy"
    actual, (busy, split) = logits()
    assert actual == expected and "this GPU is busy" in busy and "4 of its 4 layers go to cpu" in split


def test_devices_shows_free_memory(quern, environment):
    environment |= {"QUERN_TEST_GPU0": str(3 << 30), "QUERN_TEST_GPU1": "busy"}
    first, second, cpu, _ = json.loads(quern("devices", "--json"))["devices"]
    assert (
        first["free_bytes"] == 3 << 30 and second["error"] == "this GPU is busy" and "free_bytes" not in cpu
    )
    assert "3.00 GiB free" in quern("devices")


def check_splits(quern, words, model):
    expected = quern(*words, "--device", "cpu")
    needed = bytes_on(json.loads(quern("plan", model, "--json")))
    for options, said in [
        (["-ngl", 0], "device: cpu"),
        (["--device", "gpu:0", "--gpu-memory", needed - 1], "to gpu:0"),
    ]:
        output, diagnostics = quern.run(*words, *options)
        assert output == expected and said in diagnostics
    assert "at most 0 GPU layers" in quern.error(*words, "-ngl", 1, "--gpu-memory", "1K")
    return expected


def test_an_image_model_splits(quern, tmp_path):
    save_random(tmp_path, "resnet18", (64, 64), layers=(1, 1, 1, 1), channels=(8, 16, 32, 32), num_classes=3)
    picture(64, 64, 0).save(tmp_path / "picture.png")
    assert "probability" in check_splits(
        quern, ["classify", tmp_path, tmp_path / "picture.png", "--json"], tmp_path
    )


@real_weights
def test_a_speech_model_splits(quern, whisper_tiny, tmp_path):
    (tmp_path / "clip.wav").write_bytes(wav_bytes(spoken("Thank you very much for your help."), 16000))
    assert "very much" in check_splits(
        quern, ["transcribe", whisper_tiny, tmp_path / "clip.wav", "-l", "en"], whisper_tiny
    )
