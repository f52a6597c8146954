"""Small random Llama files, and what they should compute, from numpy and the gguf package alone."""

import subprocess

import gguf
import numpy as np

WIDTH, LAYERS, HEADS, KV_HEADS, HIDDEN, VOCABULARY = 256, 4, 4, 2, 768, 1024
HEAD_SIZE = WIDTH // HEADS


def write_llama(path, alignment=32, extra=None, **writer_options):
    """F32 weights that keep activations near 1. `quern convert` makes the other types."""
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama", **writer_options)
    if alignment != 32:
        writer.add_custom_alignment(alignment)
    writer.add_context_length(4096)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")
    shapes = {"token_embd": (VOCABULARY, WIDTH), "output": (VOCABULARY, WIDTH), "output_norm": (WIDTH,)}
    for layer in range(LAYERS):
        for names, shape in [
            ("attn_norm ffn_norm", (WIDTH,)),
            ("attn_q attn_output", (WIDTH, WIDTH)),
            ("attn_k attn_v", (KV_HEADS * HEAD_SIZE, WIDTH)),
            ("ffn_gate ffn_up", (HIDDEN, WIDTH)),
            ("ffn_down", (WIDTH, HIDDEN)),
        ]:
            shapes |= {f"blk.{layer}.{name}": shape for name in names.split()}
    for name, shape in shapes.items():
        values = (
            random.uniform(0.8, 1.2, shape) if len(shape) == 1 else random.normal(0, shape[1] ** -0.5, shape)
        )
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    for name, values in (extra or {}).items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_quantised_llama(program, folder):
    command = ["convert", write_llama(folder / "f32.gguf"), "-o", folder / "tiny.gguf", "--type", "q4_k_m"]
    subprocess.run([program, *command], check=True)
    return folder / "tiny.gguf"


def float64_logits(path, tokens):
    weights = {
        tensor.name.removesuffix(".weight"): gguf.dequantize(tensor.data, tensor.tensor_type).astype(
            np.float64
        )
        for tensor in gguf.GGUFReader(path).tensors
    }
    count = len(tokens)
    turns = np.exp(1j * np.outer(np.arange(count), 10000.0 ** -(np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)))

    def norm(x, name):
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5) * weights[name]

    def heads(x, name, rotate):
        y = (x @ weights[name].T).reshape(count, -1, HEAD_SIZE)
        if rotate:
            y = (y.view(np.complex128) * turns[:, None]).view(np.float64)
        return y.repeat(HEADS // y.shape[1], 1).swapaxes(0, 1)

    x = weights["token_embd"][tokens]
    for layer in (f"blk.{index}." for index in range(LAYERS)):
        h = norm(x, layer + "attn_norm")
        scores = heads(h, layer + "attn_q", True) @ heads(h, layer + "attn_k", True).swapaxes(1, 2)
        shares = np.tril(np.exp(scores / np.sqrt(HEAD_SIZE)))
        mixed = shares / shares.sum(-1, keepdims=True) @ heads(h, layer + "attn_v", False)
        x = x + mixed.swapaxes(0, 1).reshape(count, WIDTH) @ weights[layer + "attn_output"].T
        h = norm(x, layer + "ffn_norm")
        gate = h @ weights[layer + "ffn_gate"].T
        x = (
            x
            + (gate / (1 + np.exp(-gate)) * (h @ weights[layer + "ffn_up"].T)) @ weights[layer + "ffn_down"].T
        )
    return norm(x, "output_norm") @ weights["output"].T


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def quern_logits(command, model, tokens, folder, *options, env=None):
    """`command` is the program, as a list, so that an emulator can go before it."""
    output = folder / "logits.npy"
    ids = ",".join(map(str, tokens))
    subprocess.run([*command, "logits", model, "--tokens", ids, "-o", output, *options], check=True, env=env)
    return np.load(output)
