"""Whisper against transformers."""

import json
import os
import re
import shutil
import subprocess
import zlib
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest
import torch
from gguf import GGUFReader
from marks import real_weights
from recordings import ffmpeg, spoken, wav_bytes
from tiny_models import relative_error
from transformers import (
    WhisperConfig,
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
    WhisperProcessor,
)

SHORT = "Please open the window and close the door."
GERMAN = "Guten Morgen. Ich habe heute keine Zeit, denn ich muss arbeiten."
STORY = """The village stands where two rivers meet. For most of its history it lived on grain. Farmers
came in the autumn, waited in the yard with their horses, and went home after dark. Everything changed
when the railway arrived. Some families moved away to find work in the city. Others noticed that the
same trains could carry fresh milk to market before breakfast. My grandmother was born in a small house
behind the station. One winter the snow fell for nine days. People shared whatever they had. Today
visitors travel a long way to see the place.""".replace("\n", " ")


def silence(seconds, noise=0.0):
    return np.random.default_rng(1).normal(0, noise, int(seconds * 16000)).astype(np.float32)


def room(seconds, slope=1):
    """Noise at -54 dBFS: brown, or with a slope of 0.5 pink."""
    spectrum = np.fft.rfft(silence(seconds, 1))
    noise = np.fft.irfft(spectrum / np.maximum(np.linspace(0, 8000, len(spectrum)), 20) ** slope)
    return (noise / noise.std() * 0.002).astype(np.float32)


def words(text):
    text = text if isinstance(text, str) else " ".join(segment["text"] for segment in text)
    return re.findall(r"[\w']+", text.lower())


def tokens_of(segments):
    return [token for segment in segments for token in segment["tokens"]]


@pytest.fixture(scope="module")
def reference(whisper_tiny):
    model = WhisperForConditionalGeneration.from_pretrained(whisper_tiny).eval()
    return model, WhisperProcessor.from_pretrained(whisper_tiny)


def reference_segments(reference, samples, prompt=None, **options):
    """Starts, ends and text tokens."""
    model, processor = reference
    # Like quern, follow the audio with silence. transformers would follow long audio with zero features.
    is_long = len(samples) > 480000
    padded = np.concatenate([samples, silence(30)]) if is_long else samples
    features = processor(padded, sampling_rate=16000, return_tensors="pt", truncation=False).input_features
    mask = (torch.arange(features.shape[-1]) * 160 < len(samples))[None]
    last_sound = np.flatnonzero(abs(samples) > 1e-3)[-1] / 16000
    if prompt:
        options["prompt_ids"] = processor.get_prompt_ids(prompt, return_tensors="pt")
    result = model.generate(
        features, attention_mask=mask, return_segments=True, **{"return_timestamps": True} | options
    )
    return [
        (float(one["start"]), float(one["end"]), [token for token in one["tokens"].tolist() if token < 50257])
        for one in result["segments"][0]
        if one["start"] < last_sound  # after it, transformers makes words up
    ]


def check_graph(build, path, model, features, tokens, prefix, tmp_path):
    with torch.no_grad():
        expected = model(features, decoder_input_ids=torch.tensor([tokens]))
    features[0].T.contiguous().numpy().tofile(tmp_path / "features")
    converted = tmp_path / "f32.gguf"
    subprocess.run([build / "bin/quern", "convert", path, "-o", converted, "--type", "f32"], check=True)
    files = [build / "lib/quern", converted, tmp_path / "features", tmp_path / "output"]
    subprocess.run([build / "tests/whisper_tool", *files, str(prefix), *map(str, tokens)], check=True)
    output = np.fromfile(tmp_path / "output", np.float32)
    encoded = expected.encoder_last_hidden_state.numpy().ravel()
    assert relative_error(output[: encoded.size], encoded) < 1e-3
    logits = expected.logits[0, prefix - 1 :].numpy()
    assert max(map(relative_error, output[encoded.size :].reshape(logits.shape), logits)) < 1e-3


@real_weights
def test_tiny_encoder_and_logits(build, whisper_tiny, reference, tmp_path):
    model, processor = reference
    features = processor(spoken(SHORT), sampling_rate=16000, return_tensors="pt").input_features
    tokens = [50258, 50259, 50359, 50363, *processor.tokenizer.encode(" " + SHORT, add_special_tokens=False)]
    check_graph(build, whisper_tiny, model, features, tokens, 4, tmp_path)


def save_random(folder, tokens, **settings):
    """The weights are exact in F16."""
    torch.manual_seed(1)
    end = 50256 if tokens == 51864 else 50257
    ids = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end, "decoder_start_token_id": end + 1}
    sizes = {"encoder_attention_heads": 2, "decoder_attention_heads": 1, "encoder_layers": 2}
    widths = {"d_model": 64, "encoder_ffn_dim": 96, "decoder_ffn_dim": 128}
    model = WhisperForConditionalGeneration(
        WhisperConfig(vocab_size=tokens, **ids | sizes | widths | settings)
    )
    for name, values in model.named_parameters():
        values.data = (torch.randn_like(values) * 0.1 + name.endswith("norm.weight")).half().float()
    model.save_pretrained(folder)
    return model.eval()


SHAPES = {
    "large-v3": {"tokens": 51866, "num_mel_bins": 128, "decoder_layers": 2},
    "turbo": {"tokens": 51866, "num_mel_bins": 128, "encoder_layers": 3, "decoder_layers": 1},
    "english": {"tokens": 51864, "decoder_layers": 2},
    "untied": {"tokens": 51865, "decoder_layers": 1, "tie_word_embeddings": False},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes(build, write_bin, whisper_tiny, shape, tmp_path):
    folder = tmp_path / "model"
    model = save_random(folder, **SHAPES[shape])
    features = torch.randn(1, model.config.num_mel_bins, 3000)
    # More than one run takes, and then across a page's end.
    tokens = torch.randint(model.config.vocab_size, (322,)).tolist()
    check_graph(build, folder, model, features, tokens, 319, tmp_path)
    if shape != "untied":
        file = write_bin(folder, whisper_tiny, tmp_path / "model.bin")
        check_graph(build, file, model, features, tokens, 319, tmp_path)


def metadata_of(path):
    fields = GGUFReader(path).fields
    return {key: field.contents() for key, field in fields.items() if key.startswith("whisper.")}


def test_shifted_control_tokens(run_quern, segments_of, write_bin, whisper_tiny, tmp_path):
    folder = tmp_path / "model"
    save_random(folder, **SHAPES["turbo"], max_target_positions=32)
    shutil.copy(whisper_tiny / "vocab.json", folder)
    (tmp_path / "text").write_text(
        "<|yue|><|translate|><|transcribe|><|startofprev|><|notimestamps|><|30.00|>"
    )
    for model in folder, write_bin(folder, whisper_tiny, tmp_path / "model.bin"):
        run_quern("convert", model, "-o", tmp_path / "model.gguf", "--type", "q4_0")
        ids = json.loads(run_quern("tokenize", tmp_path / "model.gguf", "-f", tmp_path / "text"))
        assert ids == [50358, 50359, 50360, 50362, 50364, 51865]
    options = ["--language", "Cantonese", "--no-timestamps", "--no-fallback"]
    assert [one["language"] for one in segments_of(tmp_path / "model.gguf", spoken(SHORT), *options)] == [
        "yue"
    ]


def test_english_only(run_quern, segments_of, write_bin, gpt2, tmp_path):
    from transformers.models.whisper.configuration_whisper import NON_SPEECH_TOKENS

    folder = tmp_path / "model"
    model = save_random(folder, **SHAPES["english"], max_target_positions=32)
    file = write_bin(folder, gpt2, tmp_path / "model.bin")
    (segment,) = segments_of(file, spoken(SHORT), "--no-timestamps", "--no-fallback")
    assert segment["language"] == "en"

    features = WhisperFeatureExtractor()(
        spoken(SHORT), sampling_rate=16000, return_tensors="pt"
    ).input_features
    with torch.no_grad():
        logits = model(features, decoder_input_ids=torch.tensor([[50257, 50362, *segment["tokens"]]])).logits
    allowed = logits[0, 1:-1, :50257].index_fill(1, torch.tensor(NON_SPEECH_TOKENS[:-4]), -torch.inf)
    assert allowed.argmax(1).tolist() == segment["tokens"]
    expected = allowed.log_softmax(1).max(1).values.mean()
    assert segment["avg_logprob"] == pytest.approx(float(expected), abs=1e-3)

    wav = tmp_path / "a.wav"
    wav.write_bytes(wav_bytes(spoken(SHORT), 16000))
    assert "only English" in run_quern("transcribe", file, wav, "--translate", fails=True)
    assert "only English" in run_quern("transcribe", file, wav, "--language", "de", fails=True)


def save_scripted(folder, whisper_tiny, logits_at):
    """Whatever it hears, `logits_at(position)` gives its tokens' logits. The others' are -30."""
    model = save_random(folder, **SHAPES["untied"], max_target_positions=48)
    for values in model.parameters():
        values.data.zero_()
    # Each position has a channel of its own, and the last channel is always 1.
    decoder, output = model.model.decoder, model.proj_out.weight.data
    decoder.embed_positions.weight.data = 99 * torch.eye(48, 64)
    decoder.layer_norm.weight.data[:48] = 63**0.5 / 64
    decoder.layer_norm.bias.data[:48], decoder.layer_norm.bias.data[63] = 1 / 64, 1
    output[:, 63] = -30
    for position in range(48):
        for token, logit in logits_at(position).items():
            output[token, position] = 30 + logit
    model.save_pretrained(folder)
    shutil.copy(whisper_tiny / "vocab.json", folder)
    return folder


THE, END = 264, 50257
ONE_WINDOW = ["--no-timestamps", "-l", "en"]


def test_fallback_breaks_a_loop(segments_of, whisper_tiny, tmp_path):
    save_scripted(tmp_path, whisper_tiny, lambda at: {THE: 0.5, 1000 + at: 0} if at < 47 else {END: 0})

    def attempt(*options):
        (segment,) = segments_of(tmp_path, spoken(SHORT), *ONE_WINDOW, *options)
        text = segment["text"].encode()
        return len(text) / len(zlib.compress(text)) > 2.4, segment["temperature"], text

    assert attempt("--no-fallback")[:2] == (True, 0)
    loops, temperature, text = attempt()
    assert not loops and temperature > 0
    assert attempt("-t", 1)[2] == text != attempt("--seed", 5)[2]


def test_an_unlikely_attempt_does_not_replace_a_likely_one(run_quern, segments_of, whisper_tiny, tmp_path):
    def logits_at(at):
        return {THE: 3.2, **dict.fromkeys(range(1000, 1030), 0)} if at < 40 else {END: 0}

    (segment,) = segments_of(save_scripted(tmp_path, whisper_tiny, logits_at), spoken(SHORT), *ONE_WINDOW)
    assert segment["tokens"] == [THE] * 37 and segment["temperature"] == 0
    assert ["repeats itself" in warning for warning in run_quern.warnings] == [True]


@pytest.mark.parametrize(
    "choices, end, kept, warning",
    [(4, 30, 1, "only unlikely text"), (40, 30, 0, "is left out"), (1, None, 1, "its end is missing")],
)
def test_doubtful_text_is_reported(
    run_quern, segments_of, whisper_tiny, tmp_path, choices, end, kept, warning
):
    def logits_at(at):
        return {END: 0} if at == end else dict.fromkeys(range(1000 + 40 * at, 1000 + 40 * at + choices), 0)

    model = save_scripted(tmp_path, whisper_tiny, logits_at)
    assert len(segments_of(model, spoken(SHORT), *ONE_WINDOW)) == kept
    assert [warning in one and "from 0.0 to" in one for one in run_quern.warnings] == [True]


CASES = {
    "greedy": (SHORT, "en-us", [], {}),
    "no timestamps": (SHORT, "en-us", ["--no-timestamps"], {"return_timestamps": False}),
    "prompt": (SHORT, "en-us", ["--prompt", "ALL IN CAPITALS."], {"prompt": "ALL IN CAPITALS."}),
    "beam": (GERMAN, "de", ["--beam", 4, "--language", "German"], {"num_beams": 4, "language": "de"}),
    "translate": (GERMAN, "de", ["--translate"], {"task": "translate"}),
    "long": (STORY, "en-us", [], {}),
    "previous text": (STORY, "en-us", ["--previous-text"], {"condition_on_prev_tokens": True}),
}


@pytest.mark.parametrize("case", CASES)
@real_weights
def test_same_tokens_as_transformers(segments_of, whisper_tiny, reference, case):
    text, voice, flags, options = CASES[case]
    samples = spoken(text, voice)
    assert (len(samples) > 35 * 16000) == (text == STORY)
    ours = segments_of(whisper_tiny, samples, "--no-fallback", *flags)
    theirs = reference_segments(reference, samples, **options)
    assert [one["tokens"] for one in ours] == [tokens for _, _, tokens in theirs]
    assert {one["language"] for one in ours} == {voice[:2]}
    times = np.minimum([(start, end) for start, end, _ in theirs], len(samples) / 16000)
    assert np.allclose([(one["start"], one["end"]) for one in ours], times, atol=0.001)


@pytest.mark.skipif("QUERN_TEST_JFK" not in os.environ, reason="set QUERN_TEST_JFK to whisper.cpp's jfk.wav")
def test_a_real_voice(run_quern, segments_of, whisper_tiny, reference, tiny_bin):
    path = Path(os.environ["QUERN_TEST_JFK"])
    samples = np.frombuffer(ffmpeg(path.read_bytes(), "-f f32le"), np.float32)
    theirs = [token for _, _, tokens in reference_segments(reference, samples) for token in tokens]
    ours = json.loads(run_quern("transcribe", whisper_tiny, path, "--format", "json"))["segments"]
    assert tokens_of(ours) == theirs
    expected = words(reference[1].decode(theirs))
    assert "ask not what your country can do for you" in " ".join(expected)
    assert words(segments_of(tiny_bin, np.tile(samples, 4), "--batch", 2)) == expected * 4


@pytest.fixture(scope="module")
def tiny_bin(write_bin, whisper_tiny, tmp_path_factory):
    return write_bin(whisper_tiny, whisper_tiny, tmp_path_factory.mktemp("bin") / "no ending", "Q8_0")


@real_weights
def test_converted_files_hold_all_that_is_needed(
    run_quern, segments_of, whisper_tiny, reference, tiny_bin, tmp_path
):
    run_quern("convert", whisper_tiny, "-o", tmp_path / "folder.gguf", "--type", "q8_0")
    run_quern("convert", tiny_bin, "-o", tmp_path / "bin.gguf", "--type", "q8_0")
    of_folder, of_bin = metadata_of(tmp_path / "folder.gguf"), metadata_of(tmp_path / "bin.gguf")
    listed = reference[0].generation_config.suppress_tokens
    assert of_folder.pop("whisper.suppressed_tokens") == listed
    assert of_bin.pop("whisper.suppressed_tokens") == [token for token in listed if token < 50257]
    assert of_folder == of_bin

    text = f"{STORY} {GERMAN} Žluťoučký kůň, 試験は難しい!!! 1234567 привет…    x"
    (tmp_path / "text").write_text(text)
    expected = reference[1].tokenizer.encode(text, add_special_tokens=False)
    for model in tmp_path / "folder.gguf", tiny_bin:
        assert json.loads(run_quern("tokenize", model, "-f", tmp_path / "text")) == expected
        assert words(segments_of(model, spoken(SHORT))) == words(SHORT)


@pytest.mark.parametrize("kind", ["Q5_0", "Q5_1"])
@real_weights
def test_q5_files_of_version_1_are_read(segments_of, write_bin, whisper_tiny, kind, tmp_path):
    file = write_bin(whisper_tiny, whisper_tiny, tmp_path / "model.bin", kind)
    assert words(segments_of(file, spoken(SHORT))) == words(SHORT)


def test_damaged_bin(run_quern, tiny_bin, tmp_path):
    whole = tiny_bin.read_bytes()
    first = whole.index(b"decoder.positional_embedding") - 20

    def patched(offset, value):
        return whole[:offset] + value.to_bytes(4, "little") + whole[offset + 4 :]

    for content, message in [
        (whole[:20], "ends in its header"),
        (whole[:100000], "ends in its vocabulary"),
        (whole[:first], "ends in a tensor's header"),
        (whole[:-1], "cut short"),
        (whole[: first + 48 + 448 * 384 * 4], "enc.conv1.weight is missing"),
        (patched(20, 2**31), "2,147,483,648 layers"),
        (patched(16, 5), "5 heads"),
        (patched(44, 1007), "version 1 of the Q8_0 format"),
        (patched(52, 7), "GGML format"),
        (patched(first + 8, 15), "type 15"),
        (patched(first + 12, 2**31 - 1), "cut short"),
    ]:
        (tmp_path / "model.bin").write_bytes(content)
        assert message in run_quern("convert", tmp_path / "model.bin", "-o", tmp_path / "a.gguf", fails=True)


def test_a_word(segments_of, tiny_bin):
    samples = spoken("Hello")[:9600]
    (segment,) = segments_of(tiny_bin, samples)
    assert words([segment]) == ["hello"] and 0 <= segment["start"] < segment["end"] <= 0.6


@pytest.mark.parametrize("noise", [0, 2e-4, 1e-2])
@real_weights
def test_silence(segments_of, tiny_bin, noise):
    assert segments_of(tiny_bin, silence(30, noise)) == []


@pytest.mark.parametrize("noise, pause, batch", [(0, 607, 1), (0, 607, 3), (5e-4, 42, 1)])
@real_weights
def test_speech_after_silence(segments_of, tiny_bin, noise, pause, batch):
    samples = np.concatenate([silence(pause, noise), spoken(SHORT)])
    segments = segments_of(tiny_bin, samples, "--batch", batch)
    assert words(segments) == words(SHORT)
    assert segments[0]["start"] == pytest.approx(pause, abs=0.5)
    assert segments[-1]["end"] == pytest.approx(len(samples) / 16000, abs=1)


MODES = {"plain": [], "batch": ["--batch", 4], "no timestamps": ["--no-timestamps"]}


@pytest.mark.parametrize("mode", MODES)
@real_weights
def test_the_noise_of_a_room_has_no_text(run_quern, segments_of, tiny_bin, mode):
    for noise in room(29), room(7, 0.5), room(200):
        assert segments_of(tiny_bin, noise, *MODES[mode]) == [] and not run_quern.warnings
    samples, speech = room(120), spoken(SHORT)
    samples[70 * 16000 :][: len(speech)] += speech
    segments = segments_of(tiny_bin, samples, *MODES[mode])
    assert words(segments) == words(SHORT) and {one["language"] for one in segments} == {"en"}
    assert segments[0]["start"] == pytest.approx(70, abs=0.5)


@real_weights
def test_speech_as_quiet_as_the_noise_is_heard(segments_of, tiny_bin):
    samples, speech = silence(12, 0.01), spoken(SHORT)
    samples[8 * 16000 :][: len(speech)] += speech / speech.std() * 0.01
    assert "window" in words(segments_of(tiny_bin, samples, "-l", "en"))


@pytest.mark.parametrize("mode", ["plain", "batch"])
@real_weights
def test_changing_noise_does_not_fix_the_language(segments_of, tiny_bin, mode):
    noise = room(29) * np.repeat(np.resize([1, 3], 29), 16000)
    samples = np.concatenate([noise, silence(3), spoken(GERMAN, "de")])
    assert segments_of(tiny_bin, samples, *MODES[mode])[-1]["language"] == "de"


@pytest.mark.parametrize("mode", MODES)
@real_weights
def test_speech_that_really_repeats_is_kept(run_quern, segments_of, tiny_bin, mode):
    verse = spoken(f"For most of its history it lived on grain. {SHORT}")
    segments = segments_of(tiny_bin, np.tile(np.concatenate([verse, silence(0.6)]), 4), *MODES[mode])
    # The model mishears "on grain".
    assert re.fullmatch(
        f"(for most of its history it lived .{{4,9}} {' '.join(words(SHORT))} ?){{4}}",
        " ".join(words(segments)),
    )
    assert {one["temperature"] for one in segments} == {0} and not run_quern.warnings


@pytest.mark.parametrize("options", [[], ["--no-timestamps"], ["--no-timestamps", "--no-fallback"]])
@real_weights
def test_the_token_limit_loses_no_words(run_quern, segments_of, whisper_tiny, tmp_path, options):
    model = WhisperForConditionalGeneration.from_pretrained(whisper_tiny)
    model.config.max_target_positions = 32
    model.model.decoder.embed_positions.weight.data = model.model.decoder.embed_positions.weight.data[:32]
    model.save_pretrained(tmp_path)
    shutil.copy(whisper_tiny / "vocab.json", tmp_path)
    text = STORY[: STORY.index(" Some families")]
    segments = segments_of(f"{tmp_path}:q8_0", spoken(text), *options)
    landmarks = "village rivers most history farmer yard horses dark everything arrived"
    assert re.findall(landmarks.replace(" ", "|"), " ".join(words(segments))) == landmarks.split()
    assert not run_quern.warnings


@real_weights
def test_batches_lose_no_words(segments_of, tiny_bin):
    segments = segments_of(tiny_bin, spoken(STORY), "--batch", 2, "--beam", 2)
    # The model mishears a few words, but none at the cut.
    assert SequenceMatcher(None, words(segments), words(STORY)).ratio() > 0.9
    assert "house behind the station one winter" in " ".join(words(segments))
    times = [time for one in segments for time in (one["start"], one["end"])]
    assert times == sorted(times)
