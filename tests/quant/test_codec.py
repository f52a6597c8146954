"""Weight formats against the gguf package, numpy, PyTorch and llama-quantize."""

import subprocess

import gguf
import numpy as np
import pytest
import torch
from safetensors import safe_open

FLOATS = ["F32", "F16", "BF16"]
CONVENTIONAL = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"]
READ_ONLY = ["Q2_K", "Q3_K", "IQ4_XS", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S", "IQ1_M"]
READ_ONLY += ["MXFP4", "NVFP4", "TQ1_0", "TQ2_0"]

# What errors() gives for the files that llama-quantize makes of `real_weights`, with no importance matrix.
PEER_ERRORS = {
    "Q4_K": (9.3314e-03, 8.4848e-03),
    "Q5_K": (4.7225e-03, 4.4662e-03),
    "Q6_K": (2.3259e-03, 1.9252e-03),
    "IQ4_NL": (9.9410e-03, 1.0921e-02),
}


@pytest.fixture
def codec(build, tmp_path):
    def run(operation, name, data):
        data.tofile(tmp_path / "in")
        tool = build / "tests/codec_tool"
        subprocess.run([tool, operation, name, tmp_path / "in", tmp_path / "out"], check=True)
        return np.fromfile(tmp_path / "out", np.float32 if operation == "decode" else np.uint8)

    return run


@pytest.fixture(scope="module")
def real_weights(gpt2):
    """The first 96 rows of each of GPT-2's ffn_up matrices, as an F16 GGUF file holds them."""
    with safe_open(gpt2 / "model.safetensors", "numpy") as file:
        rows = [file.get_tensor(f"h.{layer}.mlp.c_fc.weight").T[:96] for layer in range(12)]
    return np.ascontiguousarray(np.concatenate(rows).astype(np.float16), np.float32)


def kind(name):
    return gguf.GGMLQuantizationType[name]


def assert_same_bits(actual, expected):
    """But for a NaN's sign and payload, which processors treat differently."""
    nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), nan)
    np.testing.assert_array_equal(actual[~nan].view(np.uint32), expected[~nan].view(np.uint32))


def widened(name, halves):
    dtype = torch.float16 if name == "F16" else torch.bfloat16
    return torch.from_numpy(halves.view(np.int16)).view(dtype).float().numpy()


def errors(original, decoded):
    """RMS error: plain, and weighted by each value's share of the energy of its group of 32."""
    original = original.astype(np.float64).reshape(-1, 32)
    squares = (decoded.reshape(-1, 32) - original) ** 2
    share = original**2 / (original**2).mean(axis=1, keepdims=True)
    return np.sqrt(squares.mean()), np.sqrt((squares * share).mean())


@pytest.mark.parametrize("name", [*FLOATS, *CONVENTIONAL, *PEER_ERRORS, *READ_ONLY])
def test_random_bytes_decode_as_in_the_gguf_package(codec, name):
    block_bytes = gguf.GGML_QUANT_SIZES[kind(name)][1]
    data = np.random.default_rng(1).integers(0, 256, 4099 * block_bytes, np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        expected = gguf.dequantize(data, kind(name))
    assert_same_bits(codec("decode", name, data), expected)


@pytest.mark.parametrize(("name", "levels"), [("Q1_0", [-1, 1]), ("Q2_0", [-1, 0, 1, 2])])
def test_formats_that_the_gguf_package_cannot_decode(codec, name, levels):
    """In ggml, each is an F16 scale and 16 bytes of codes, from the lowest bits up."""
    blocks = np.random.default_rng(1).integers(0, 256, (4099, 18), np.uint8)
    width = len(levels) // 2
    bits = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little").reshape(4099, -1, width)
    with np.errstate(invalid="ignore"):
        expected = blocks[:, :2].view(np.float16) * np.float32(levels)[bits @ 2 ** np.arange(width)]
    assert_same_bits(codec("decode", name, blocks), expected.ravel())


@pytest.mark.parametrize("name", ["F16", "BF16"])
def test_every_half_widens_as_in_torch(codec, name):
    halves = np.arange(1 << 16).astype(np.uint16)
    assert_same_bits(codec("decode", name, halves), widened(name, halves))


@pytest.mark.parametrize("name", ["F16", "BF16"])
def test_floats_narrow_as_in_torch_at_every_rounding_boundary(codec, name):
    # Halves and their midpoints, of either type, have twelve low zero bits as floats.
    boundaries = np.arange(1 << 20, dtype=np.uint32) << 12
    values = np.concatenate([boundaries - 1, boundaries, boundaries + 1]).view(np.float32)
    expected = torch.from_numpy(values).to(torch.float16 if name == "F16" else torch.bfloat16).float()
    assert_same_bits(widened(name, codec("narrow", name, values)), expected.numpy())


@pytest.mark.parametrize("name", [*FLOATS, *CONVENTIONAL])
def test_encoding_gives_the_bytes_of_the_gguf_package(codec, real_weights, name):
    random = np.random.default_rng(2)
    any_size = random.standard_normal((4096, 32)) * 10 ** random.uniform(-12, 4, (4096, 1))
    ties = random.integers(-16, 17, (4096, 32)) / 2
    ties[:2048, 5] = 127
    constant = np.repeat([[0], [1], [-3]], 32, axis=1)
    values = np.concatenate([real_weights.reshape(-1, 32), any_size, ties, constant]).astype(np.float32)
    expected = gguf.quantize(values, kind(name)).view(np.uint8).ravel()
    np.testing.assert_array_equal(codec("encode", name, values), expected)


@pytest.mark.parametrize("name", PEER_ERRORS)
def test_searched_scales_are_no_worse_than_llama_quantizes(codec, real_weights, name):
    decoded = gguf.dequantize(codec("encode", name, real_weights), kind(name))
    np.testing.assert_array_less(errors(real_weights, decoded), PEER_ERRORS[name])
