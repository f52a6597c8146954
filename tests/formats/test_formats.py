"""The readers and the writer against the gguf and safetensors packages."""

import subprocess

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

Value = gguf.GGUFValueType
Tensor = gguf.GGMLQuantizationType

READABLE = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL"]
VALUES = {
    Value.UINT8: [255, 1],
    Value.INT8: [-128, 1],
    Value.UINT16: [65535, 1],
    Value.INT16: [-32768, 1],
    Value.UINT32: [2**32 - 1, 1],
    Value.INT32: [-(2**31), 1],
    Value.UINT64: [2**64 - 1, 1],
    Value.INT64: [-(2**63), 1],
    Value.FLOAT32: [0.1, -2.0],
    Value.FLOAT64: [0.1, -2.0],
    Value.BOOL: [True, False],
    Value.STRING: ["тест\0試験", ""],
}


@pytest.fixture
def tool(build):
    def run(*paths):
        result = subprocess.run([build / "tests/formats_tool", *paths], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run


def write_sample(path, types, alignment=None, **options):
    writer = gguf.GGUFWriter(path, "sample", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for kind, values in VALUES.items():
        writer.add_key_value(f"one.{kind.name}", values[0], kind)
        writer.add_key_value(f"many.{kind.name}", values, Value.ARRAY, sub_type=kind)
    random = np.random.default_rng(1)
    for name in types:
        block_bytes = gguf.GGML_QUANT_SIZES[Tensor[name]][1]
        data = random.integers(0, 256, (3, 5, block_bytes), dtype=np.uint8)
        writer.add_tensor(name, data, raw_dtype=Tensor[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.gguf", {}),
        ("in.gguf", {"alignment": 16}),
        ("in.gguf", {"alignment": 64}),
        ("in-00002-of-00003.gguf", {"split_max_tensors": 5}),
        ("in-00004-of-00004.gguf", {"split_max_tensors": 5, "small_first_shard": True}),
    ],
)
def test_any_layout_is_rewritten_as_the_gguf_package_writes_it(tool, tmp_path, name, options):
    write_sample(tmp_path / "in.gguf", READABLE, **options)
    write_sample(tmp_path / "plain.gguf", READABLE)
    tool(tmp_path / name, tmp_path / "out.gguf")
    assert (tmp_path / "out.gguf").read_bytes() == (tmp_path / "plain.gguf").read_bytes()


def test_every_tensor_type_has_its_usual_name(tool, tmp_path):
    names = [kind.name for kind in Tensor]
    write_sample(tmp_path / "in.gguf", names)
    assert tool(tmp_path / "in.gguf") == names


def test_a_big_endian_file_is_named(build, tmp_path):
    write_sample(tmp_path / "in.gguf", [], endianess=gguf.GGUFEndian.BIG)
    result = subprocess.run(
        [build / "tests/formats_tool", tmp_path / "in.gguf"], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "big-endian" in result.stderr


def test_safetensors_values_and_names_are_exact(tool, tmp_path):
    random = np.random.default_rng(2)
    tensors = {
        "n" * 80: random.normal(size=(2, 3, 5)).astype(np.float32),
        "половина": random.normal(size=7).astype(np.float16),
        "scalar": np.array(1.5, np.float32),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    tool(tmp_path, tmp_path / "out.gguf")
    found = {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / "out.gguf").tensors}
    assert found.keys() == tensors.keys()
    for name, values in tensors.items():
        np.testing.assert_array_equal(found[name], values, strict=True)
