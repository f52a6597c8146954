#!/usr/bin/env python3
"""Writes a GGUF file of a real model's shape with random weights, for timing. llama.cpp loads it too.

Matrices have the named type, but the output has Q6_K and routers have F32, as in people's files.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from numpy.typing import NDArray


@dataclass(frozen=True)
class Shape:
    architecture: str
    width: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    hidden: int
    vocabulary: int
    tied: bool = True
    experts: int = 0
    picked: int = 0
    delta_heads: int = 0  # of 128 values


SHAPES = {
    "1b": Shape("llama", 2048, 16, 32, 8, 64, 8192, 128256),  # Llama 3.2 1B
    "hybrid": Shape("qwen35", 1024, 24, 8, 2, 256, 3584, 248320, delta_heads=16),  # Qwen3.5 0.8B
    "mixture": Shape("qwen3moe", 1024, 24, 16, 8, 64, 512, 49152, experts=32, picked=8),  # Granite 3 1B-A400M
    "30b-a3b": Shape("qwen3moe", 2048, 48, 32, 4, 128, 768, 151936, False, experts=128, picked=8),  # Qwen3
}
# Where a block has its F16 scale, and its minimum if it has one.
SCALES = {
    "q8_0": [0],
    "q4_0": [0],
    "q2_k": [80, 82],
    "q3_k": [108],
    "q4_k": [0, 2],
    "q6_k": [208],
    "iq4_xs": [0],
    "iq3_s": [0],
    "iq2_xs": [0],
}
Tensor = tuple[str, tuple[int, ...]]


def mixer_tensors(s: Shape, layer: int) -> Iterator[Tensor]:
    if s.delta_heads and layer % 4 != 3:
        inner = 128 * s.delta_heads
        yield from [("attn_qkv.weight", (3 * inner, s.width)), ("attn_gate.weight", (inner, s.width))]
        yield from [(f"ssm_{name}.weight", (s.delta_heads, s.width)) for name in ["alpha", "beta"]]
        yield from [
            ("ssm_a", (s.delta_heads,)),
            ("ssm_dt.bias", (s.delta_heads,)),
            ("ssm_norm.weight", (128,)),
        ]
        yield from [("ssm_conv1d.weight", (3 * inner, 4)), ("ssm_out.weight", (s.width, inner))]
        return
    inner = s.heads * s.head_size
    yield "attn_q.weight", (2 * inner if s.delta_heads else inner, s.width)
    yield from [(f"attn_{name}.weight", (s.kv_heads * s.head_size, s.width)) for name in "kv"]
    yield "attn_output.weight", (s.width, inner)
    if s.architecture != "llama":
        yield from [(f"attn_{name}_norm.weight", (s.head_size,)) for name in "qk"]


def tensors(s: Shape) -> Iterator[Tensor]:
    yield from [("token_embd.weight", (s.vocabulary, s.width)), ("output_norm.weight", (s.width,))]
    if not s.tied:
        yield "output.weight", (s.vocabulary, s.width)
    stack, suffix = ((s.experts,), "_exps") if s.experts else ((), "")
    for layer in range(s.layers):
        own = [("attn_norm.weight", (s.width,)), *mixer_tensors(s, layer)]
        own += [("post_attention_norm.weight" if s.delta_heads else "ffn_norm.weight", (s.width,))]
        own += [("ffn_gate_inp.weight", (s.experts, s.width))] if s.experts else []
        own += [(f"ffn_{name}{suffix}.weight", (*stack, s.hidden, s.width)) for name in ["gate", "up"]]
        own += [(f"ffn_down{suffix}.weight", (*stack, s.width, s.hidden))]
        yield from [(f"blk.{layer}.{name}", shape) for name, shape in own]


def add_settings(writer: gguf.GGUFWriter, s: Shape) -> None:
    writer.add_context_length(32768)
    writer.add_embedding_length(s.width)
    writer.add_block_count(s.layers)
    writer.add_feed_forward_length(s.hidden)
    writer.add_head_count(s.heads)
    writer.add_head_count_kv(s.kv_heads)
    writer.add_key_length(s.head_size)
    writer.add_value_length(s.head_size)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_dimension_count(s.head_size // 4 if s.delta_heads else s.head_size)
    if s.experts:
        writer.add_expert_count(s.experts)
        writer.add_expert_used_count(s.picked)
        writer.add_expert_feed_forward_length(s.hidden)
    if s.delta_heads:
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_full_attention_interval(4)
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_state_size(128)
        writer.add_ssm_group_count(s.delta_heads)
        writer.add_ssm_time_step_rank(s.delta_heads)
        writer.add_ssm_inner_size(128 * s.delta_heads)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"w{number}" for number in range(len(tokens), s.vocabulary)])
    writer.add_token_scores([0.0] * s.vocabulary)
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (s.vocabulary - len(tokens)))


def random_blocks(kind: str, deviation: float, draw: np.random.Generator) -> NDArray[np.uint8]:
    """Some to choose from, whose values are centred."""
    blocks = draw.integers(256, size=(4096, gguf.GGML_QUANT_SIZES[Kind[kind.upper()]][1]), dtype=np.uint8)

    def values(*scales: float) -> NDArray[np.float32]:
        for offset, scale in zip(SCALES[kind], scales, strict=False):
            blocks[:, offset : offset + 2] = np.array([scale], "<f2").view(np.uint8)
        return np.asarray(gguf.dequantize(blocks, Kind[kind.upper()]))

    ratio = float(-values(1, 0).mean() / values(0, 1).mean()) if len(SCALES[kind]) > 1 else 0
    scale = deviation / float(values(1, ratio).std())
    values(scale, scale * ratio)
    if len(SCALES[kind]) == 1:
        blocks[::2, SCALES[kind][0] + 1] ^= 0x80
    return blocks


def write(path: Path, s: Shape, kind: str) -> None:
    def kind_of(name: str, shape: tuple[int, ...]) -> str:
        if len(shape) == 1 or "conv1d" in name or "gate_inp" in name:
            return "f32"
        return "q6_k" if name == ("token_embd.weight" if s.tied else "output.weight") else kind

    writer, draw = gguf.GGUFWriter(path, s.architecture), np.random.default_rng(0)
    add_settings(writer, s)
    for name, shape in tensors(s):
        stored = Kind[kind_of(name, shape).upper()]
        size = int(np.prod(gguf.quant_shape_to_byte_shape(shape, stored)))
        writer.add_tensor_info(name, shape, np.dtype("f4"), size, stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, shape in tensors(s):
        own, deviation = kind_of(name, shape), shape[-1] ** -0.5
        if len(shape) == 1:
            writer.write_tensor_data(
                draw.uniform(0.8, 1.2, shape).astype("f4") * (-1 if "ssm_a" in name else 1)
            )
        elif own == "f32":
            writer.write_tensor_data(draw.normal(0, deviation, shape).astype("f4"))
        else:
            blocks = random_blocks(own, deviation, draw)
            count = int(np.prod(shape)) // gguf.GGML_QUANT_SIZES[Kind[own.upper()]][0]
            writer.write_tensor_data(blocks.take(draw.integers(len(blocks), size=count), 0))
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("type", choices=SCALES)
    parser.add_argument("folder", type=Path, help="where SHAPE-TYPE.gguf goes")
    given = parser.parse_args()
    write(given.folder / f"{given.shape}-{given.type}.gguf", SHAPES[given.shape], given.type)
