import json
import struct

import numpy as np
import pytest
from program import Program
from recordings import wav_bytes


@pytest.fixture(scope="session")
def run_quern(build, tmp_path_factory):
    """Gives the output, or with `fails` the error. `warnings` has the latest run's."""
    program = Program(build / "bin/quern", tmp_path_factory.mktemp("cache"), timeout=600)

    def run(*arguments, piped=None, fails=False):
        output, diagnostics = program.run(*arguments, status=int(fails), piped=piped)
        run.warnings = [line for line in diagnostics.splitlines() if line.startswith("warning: ")]
        return diagnostics if fails else output

    return run


@pytest.fixture(scope="session")
def segments_of(run_quern):
    def transcribe(model, samples, *options):
        wav = wav_bytes(samples, 16000, "<f4")
        output = run_quern("transcribe", model, "-", "--format", "json", *options, piped=wav)
        return json.loads(output)["segments"]

    return transcribe


OPENAI_NAMES = [
    ("model.", ""),
    ("layers", "blocks"),
    ("self_attn_layer_norm", "attn_ln"),
    ("encoder_attn_layer_norm", "cross_attn_ln"),
    ("final_layer_norm", "mlp_ln"),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
]


def integers(*values):
    return struct.pack(f"<{len(values)}i", *values)


def bin_tensor(name, values, matrix_type):
    from gguf import GGMLQuantizationType, quantize

    for old, new in OPENAI_NAMES:
        name = name.replace(old, new)
    is_matrix = values.ndim == 2 and "positional" not in name
    kind = GGMLQuantizationType[matrix_type if is_matrix else "F16" if values.ndim == 3 else "F32"]
    shape = (len(values), 1) if "conv" in name and values.ndim == 1 else values.shape
    header = integers(len(shape), len(name), kind, *reversed(shape)) + name.encode()
    return header + quantize(values, kind).tobytes()


@pytest.fixture(scope="session")
def write_bin():
    """Writes a model's folder in whisper.cpp's format."""
    from safetensors.numpy import load_file

    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    byte_of = {chr(byte): byte for byte in shown} | {chr(256 + i): byte for i, byte in enumerate(hidden)}

    def write(folder, vocabulary_folder, target, matrix_type="F16"):
        config = json.loads((folder / "config.json").read_text())
        parts = [b"lmgg", integers(config["vocab_size"])]
        for side, positions in ("encoder", "max_source_positions"), ("decoder", "max_target_positions"):
            keys = [positions, "d_model", f"{side}_attention_heads", f"{side}_layers"]
            parts.append(integers(*(config[key] for key in keys)))
        bands = config["num_mel_bins"]
        # The thousands are the block formats' version, as in whisper.cpp's published files.
        parts.append(
            integers(bands, {"F16": 1, "Q8_0": 2007, "Q5_0": 1008, "Q5_1": 1009}[matrix_type], bands, 201)
        )
        parts.append(np.zeros((bands, 201), np.float32).tobytes())
        ids = json.loads((vocabulary_folder / "vocab.json").read_text())
        tokens = sorted(ids.keys() - {"<|endoftext|>"}, key=ids.get)
        parts.append(integers(len(tokens)))
        parts += [integers(len(token)) + bytes(byte_of[c] for c in token) for token in tokens]
        tensors = load_file(folder / "model.safetensors")
        parts += [bin_tensor(name, values, matrix_type) for name, values in tensors.items()]
        target.write_bytes(b"".join(parts))
        return target

    return write
