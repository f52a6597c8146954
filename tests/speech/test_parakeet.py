"""Parakeet against transformers, on random weights and, where they are given, the real ones."""

import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from program import Program
from recordings import ffmpeg, spoken, wav_bytes
from tiny_models import relative_error
from tiny_parakeet import save_parakeet

RATE = 16000
VARIANTS = {
    "usual": {},
    "unusual": {
        "extractor": {
            "feature_size": 128,
            "n_fft": 400,
            "win_length": 320,
            "hop_length": 200,
            "preemphasis": None,
        },
        "num_mel_bins": 128,
        "attention_bias": False,
        "convolution_bias": False,
        "scale_input": False,
        "conv_kernel_size": 31,
        "subsampling_factor": 4,
        "subsampling_conv_kernel_size": 5,
    },
}


def speech(samples):
    clean = np.resize(spoken("The quick brown fox jumps over the lazy dog.")[2000:], samples)
    return (clean + np.random.default_rng(0).normal(0, 0.003, samples)).astype(np.float32)


class Saved:
    def __init__(self, build, folder, settings, save=save_parakeet):
        self.build, self.folder = build, folder / "model"
        self.model, self.processor = save(self.folder, **settings)
        self.quern = Program(build / "bin/quern", folder / "cache")

    def converted(self, kind):
        path = self.folder.with_name(f"{kind}.gguf")
        if not path.exists():
            self.quern("convert", self.folder, "-o", path, "--type", kind)
        return path

    def transcript(self, samples, *words, model=None):
        audio = wav_bytes(samples, RATE, "<f4")
        return json.loads(
            self.quern("transcribe", model or self.folder, "-", "--format", "json", *words, piped=audio)
        )

    def logits(self, kind, clips, form=""):
        paths = [self.folder.with_name(f"{index}.wav") for index in range(len(clips))]
        for path, clip in zip(paths, clips, strict=True):
            path.write_bytes(wav_bytes(clip, RATE, "<f4"))
        settings = {"QUERN_DWCONV": form, "QUERN_BACKEND_PATH": str(self.build / "lib/quern")}
        tool = self.build / "tests/parakeet_tool"
        subprocess.run(
            [tool, self.converted(kind), *paths], env=os.environ | settings, check=True, timeout=120
        )
        return [
            np.fromfile(f"{path}.logits", np.float32).reshape(-1, self.model.config.vocab_size)
            for path in paths
        ]

    @torch.no_grad()
    def expected_logits(self, clip):
        inputs = self.processor.feature_extractor(clip, sampling_rate=RATE, return_tensors="pt")
        steps = self.model.encoder(**inputs).attention_mask.sum()
        return self.model(**inputs).logits[0, :steps].numpy()

    def expected_text(self, clip):
        inputs = self.processor.feature_extractor(clip, sampling_rate=RATE, return_tensors="pt")
        return self.processor.batch_decode(self.model.generate(**inputs), skip_special_tokens=True)[0].strip()


@pytest.fixture(scope="module")
def variants(build, tmp_path_factory):
    return {
        name: Saved(build, tmp_path_factory.mktemp(name), settings) for name, settings in VARIANTS.items()
    }


@pytest.fixture
def saved(variants):
    return variants["usual"]


def distance(actual, expected):
    assert actual.shape == expected.shape
    return relative_error(actual, expected)


@pytest.mark.parametrize("form", ["direct", "im2col"])
@pytest.mark.parametrize("name", VARIANTS)
def test_one_loaded_model_gives_transformers_logits_at_every_length(variants, name, form):
    saved = variants[name]
    clips = [speech(samples) for samples in [16000, 900, 51234, 12800, 12960, 12799]]
    if (name, form) == ("usual", "direct"):
        clips.append(speech(30 * RATE))
    for actual, clip in zip(saved.logits("f32", clips, form), clips, strict=True):
        assert distance(actual, saved.expected_logits(clip)) < 1e-3, len(clip)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_text_is_transformers_from_a_folder_and_from_gguf(variants, name):
    saved, clip = variants[name], speech(12 * RATE)
    expected = saved.expected_text(clip)
    assert len(expected.split()) > 10
    for model in [saved.folder, saved.converted("f32")]:
        transcript = saved.transcript(clip, model=model)
        assert transcript["text"] == expected and len(transcript["segments"]) > 1
    (whole,) = saved.transcript(clip, "--no-timestamps")["segments"]
    assert (whole["start"], whole["end"], whole["text"]) == (0, 12, expected)


@pytest.mark.skipif(
    not {"QUERN_TEST_PARAKEET", "QUERN_TEST_JFK"} <= os.environ.keys(),
    reason="set QUERN_TEST_PARAKEET to nvidia/parakeet-ctc-0.6b's folder, and QUERN_TEST_JFK to jfk.wav",
)
def test_real_weights(build, tmp_path):
    from transformers import ParakeetForCTC, ParakeetProcessor

    def link(folder):
        folder.symlink_to(Path(os.environ["QUERN_TEST_PARAKEET"]).resolve())
        model = ParakeetForCTC.from_pretrained(folder, dtype=torch.float32)
        return model.eval(), ParakeetProcessor.from_pretrained(folder)

    saved = Saved(build, tmp_path, {}, link)
    clip = np.frombuffer(
        ffmpeg(Path(os.environ["QUERN_TEST_JFK"]).read_bytes(), "-f f32le"), np.float32
    ).copy()
    expected = saved.expected_logits(clip)
    for kind, form, most in ("f32", "direct", 1e-3), ("f32", "im2col", 1e-3), ("q8_0", "direct", 0.05):
        difference = distance(saved.logits(kind, [clip], form)[0], expected)
        print(f"{kind}, {form}: {difference:.1e}")
        assert difference < most
    assert saved.transcript(clip, model=saved.converted("q8_0"))["text"] == saved.expected_text(clip)


def test_segments_lie_where_their_tokens_are_heard(saved):
    clip = speech(20 * RATE)
    ids = saved.expected_logits(clip).argmax(-1)
    blank = saved.model.config.pad_token_id
    steps = [
        step for step, token in enumerate(ids) if token != blank and (step == 0 or token != ids[step - 1])
    ]
    for segment in saved.transcript(clip)["segments"]:
        own, steps = steps[: len(segment["tokens"])], steps[len(segment["tokens"]) :]
        assert segment["tokens"] == list(ids[own])
        assert segment["start"] == pytest.approx(own[0] * 0.08)
        assert own[-1] * 0.08 < segment["end"] <= min(segment["start"] + 8.2, 20)
    assert not steps


def test_quantised_weights_stay_close(saved):
    clip = speech(3 * RATE)
    assert 1e-3 < distance(saved.logits("q8_0", [clip])[0], saved.expected_logits(clip)) < 0.05
    assert saved.transcript(clip, model=saved.converted("q8_0"))["text"]


def test_a_long_recording_keeps_its_timeline_and_silence_has_no_text(saved):
    samples = np.concatenate([np.zeros(70 * RATE), speech(65 * RATE)])
    segments = saved.transcript(samples)["segments"]
    assert 69.7 < segments[0]["start"] < 71 and 133 < segments[-1]["end"] <= 135
    assert all(one["start"] < one["end"] <= two["start"] for one, two in itertools.pairwise(segments))
    assert saved.transcript(speech(200))["segments"] == []


@pytest.mark.parametrize("option", ["--translate", "--beam=2", "--temp=0.5", "--prompt=x", "--batch=2"])
def test_an_option_of_whisper_is_refused(saved, option):
    audio = wav_bytes(speech(RATE), RATE)
    assert "Parakeet has no" in saved.quern.error("transcribe", saved.folder, "-", option, piped=audio)


@pytest.mark.parametrize(
    "file, old, new, words",
    [
        ("config.json", '"num_hidden_layers": 2', '"num_hidden_layers": 3', "blk.2.attn_q.weight is missing"),
        ("config.json", '"num_attention_heads": 2', '"num_attention_heads": 5', "5 heads"),
        ("config.json", '"conv_kernel_size": 9', '"conv_kernel_size": 8', "settings call for [8 x 64]"),
        ("config.json", '"silu"', '"gelu"', "hidden_act"),
        ("processor_config.json", '"n_fft": 512', '"n_fft": 256', "FFT of 256"),
        ("tokenizer.json", '"a": 1,', '"a": 999,', "do not belong together"),
    ],
)
def test_a_folder_that_disagrees_with_itself_is_refused(saved, tmp_path, file, old, new, words):
    folder = shutil.copytree(saved.folder, tmp_path / "changed")
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    assert words in saved.quern.error("transcribe", folder, "-", piped=wav_bytes(speech(RATE), RATE))
