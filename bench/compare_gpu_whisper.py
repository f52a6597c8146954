#!/usr/bin/env python3
"""Times one window of Whisper on a GPU, from samples to tokens, in quern and in PyTorch with F16 and cuDNN.

The model has large-v3-turbo's shape and random weights, but its positions spell a fixed text, so that every
contender decodes the same tokens. PyTorch runs twice: through transformers' generate(), and as one recorded
CUDA graph of the whole window, which knows the text's length and so never returns to the host.
"""

import argparse
import ctypes as c
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from c_api import DEFAULT_LIBRARY, Library, on_device

torch: Any = import_module("torch")
transformers: Any = import_module("transformers")

Transcribe = Callable[[], list[int]]
RATE = 16000
PROMPT = [50258, 50259, 50359, 50363]  # start, English, transcribe, no timestamps
END = 50257
NO_TIMESTAMPS_OR_FALLBACK = 6


class Segment(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("times", c.c_double * 2),
        ("texts", c.c_char_p * 2),
        ("tokens", c.POINTER(c.c_int32)),
        ("token_count", c.c_size_t),
    ]


OnSegment = c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(Segment))


class TranscribeOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("reporter", c.c_void_p),
        ("flags", c.c_uint32),
        ("threads", c.c_int32),
        ("language", c.c_char_p),
        ("defaults", c.c_void_p * 5),
        ("on_segment", OnSegment),
    ]


class Audio(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("other_sources", c.c_void_p * 6),
        ("samples", c.c_void_p),
        ("sample_count", c.c_size_t),
        ("sample_rate", c.c_int64),
    ]


def make_model(like: Path, folder: Path) -> Any:
    config = transformers.WhisperConfig.from_pretrained(like)
    config.update({"d_model": 1280, "num_mel_bins": 128, "encoder_layers": 32, "decoder_layers": 4})
    for side in "encoder", "decoder":
        config.update({f"{side}_attention_heads": 20, f"{side}_ffn_dim": 5120})
    torch.manual_seed(1)
    with torch.device("cuda"):
        model = transformers.WhisperForConditionalGeneration(config).half().eval()
    model.model.decoder.embed_tokens.weight[END].normal_(0, 0.02)  # as padding, it starts as zeros
    model.generation_config = transformers.GenerationConfig.from_pretrained(like)
    for name in "tokenizer.json", "tokenizer_config.json":
        shutil.copy(like / name, folder)
    return model


def spell(model: Any, length: int) -> list[int]:
    suppressed = set(model.generation_config.suppress_tokens)
    text = [token for token in range(1000, 50000, 97) if token not in suppressed][:length]
    decoder = model.model.decoder
    first = len(PROMPT) - 1
    decoder.embed_positions.weight[first : first + length + 1] = (
        500 * decoder.embed_tokens.weight[[*text, END]]
    )
    return text


def with_quern(library: Library, folder: Path, samples: Any) -> Transcribe:
    runtime = library.get(c.c_void_p, "runtime_create", None)
    source = library.get(c.c_void_p, "source_open", bytes(folder), None)
    model = library.get(c.c_void_p, "speech_model_load", runtime, source, on_device("cuda"))
    audio = Audio(c.sizeof(Audio), samples=samples.ctypes.data, sample_count=samples.size, sample_rate=RATE)

    def transcribe() -> list[int]:
        tokens: list[int] = []

        def keep(_: object, segment: Any) -> int:
            tokens.extend(segment[0].tokens[: segment[0].token_count])
            return 1

        options = TranscribeOptions(
            c.sizeof(TranscribeOptions), None, NO_TIMESTAMPS_OR_FALLBACK, 0, b"en", on_segment=OnSegment(keep)
        )
        library.call("transcribe", model, c.byref(audio), c.byref(options))
        return tokens

    return transcribe


def with_pytorch(model: Any, samples: Any, length: int) -> tuple[Transcribe, Transcribe]:
    extractor = transformers.WhisperFeatureExtractor(feature_size=128)

    def spectrogram() -> Any:
        return extractor(samples, sampling_rate=RATE, return_tensors="pt", device="cuda").input_features

    def generate() -> list[int]:
        tokens = model.generate(spectrogram().cuda().half(), language="en", task="transcribe")
        return [token for token in tokens[0].tolist() if token < END]

    features, prompt = spectrogram().cuda().half(), torch.tensor([PROMPT], device="cuda")

    def decode() -> Any:
        heard, cache, tokens = model.model.encoder(features), None, [prompt]
        for _ in range(length + 1):
            step = model(encoder_outputs=heard, decoder_input_ids=tokens[-1], past_key_values=cache)
            cache = step.past_key_values
            tokens.append(step.logits[:, -1:].argmax(-1))
        return torch.cat(tokens[1:-1], 1)

    decode()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = decode()
    inputs = features, prompt  # which the graph reads, but does not keep alive

    def replay() -> list[int]:
        inputs[0].copy_(spectrogram())
        graph.replay()
        return list(result[0].tolist())

    return generate, replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("like", type=Path, help="a folder with openai/whisper-tiny's JSON files")
    parser.add_argument("--library", type=Path, default=DEFAULT_LIBRARY)
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 100], help="lengths of the text")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    # Noise that swells and fades, since steady noise is passed over.
    swell = np.sin(np.arange(29 * RATE) * 10 / RATE)
    samples = (np.random.default_rng(1).normal(0, 0.1, swell.size) * swell).astype(np.float32)

    print("| Tokens | quern, ms | generate(), ms | Recorded PyTorch, ms |\n| ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        model = make_model(options.like, Path(name))
        for length in options.tokens:
            text = spell(model, length)
            model.save_pretrained(name)
            quern = with_quern(Library(options.library), Path(name), samples)
            times: dict[Transcribe, list[float]] = {
                each: [] for each in (quern, *with_pytorch(model, samples, length))
            }
            for _ in range(options.rounds + 2):
                for transcribe, taken in times.items():
                    start = time.perf_counter()
                    tokens = transcribe()
                    taken.append(time.perf_counter() - start)
                    if tokens != text:
                        sys.exit(f"{transcribe.__name__} gave {tokens[:120]}, not {text}")
            cells = (f"{1000 * median(taken[2:]):.1f}" for taken in times.values())
            print(f"| {length} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
