"""A tiny Llama whose next token depends only on the last one, so that tests know what it must say.

"?" is followed by " Yes€!" and the end. "a" and "b" follow each other for ever. After any other token comes
a digit, drawn with DIGIT_LOGITS. The vocabulary is SentencePiece's, with a token for each byte.
"""

from itertools import pairwise

import gguf
import numpy as np

TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{value:02X}>" for value in range(256)), "▁Yes", "▁"]
BOS, EOS, YES, SPACE = (TOKENS.index(token) for token in ["<s>", "</s>", "▁Yes", "▁"])
WIDTH = 320
DIGIT_LOGITS = [0.4, 2.0, -1.0, 1.5, 0.0, -3.0, 1.0, 1.8, -0.5, 0.7]
# No generation prompt, so the user's last character decides the reply.
TEMPLATE = "{% for message in messages %}{{ eos_token + message.content }}{% endfor %}"


def byte_ids(text):
    return [3 + value for value in text.encode()]


def next_logits():
    """[token, next token]"""
    logits = np.full((len(TOKENS), len(TOKENS)), -30.0)
    logits[:, byte_ids("0123456789")] = DIGIT_LOGITS
    for script in [[*byte_ids("?"), YES, *byte_ids("€!"), EOS], byte_ids("aba")]:
        for token, following in pairwise(script):
            logits[token, following] = 30
    return logits


def write_scripted(
    path,
    template=TEMPLATE,
    tokenizer=True,
    weights=True,
    logits=None,
    noise=0,
    extra=(),
    suppressed=(),
    layers=1,
):
    """With `noise` in the layers' weights, earlier tokens matter too. `extra` is more (token, type)."""
    tokens = TOKENS + [text for text, _ in extra]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_block_count(layers)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(5)
    writer.add_layer_norm_rms_eps(1e-12)
    if tokenizer:
        writer.add_tokenizer_model("llama")
        writer.add_token_list(tokens)
        writer.add_token_types([2, 3, 3] + [6] * 256 + [1, 1] + [kind for _, kind in extra])
        writer.add_token_scores([0.0] * len(tokens))
        writer.add_bos_token_id(BOS)
        writer.add_eos_token_id(EOS)
        writer.add_add_bos_token(True)
        if suppressed:
            writer.add_array("tokenizer.ggml.suppress_tokens", suppressed)
        if template:
            writer.add_chat_template(template)
    if weights:
        one_hot = np.eye(len(tokens), WIDTH)
        logits = next_logits() if logits is None else logits
        tensors = {"token_embd": one_hot, "output": logits.T @ one_hot / np.sqrt(WIDTH)}
        tensors["output_norm"] = np.ones(WIDTH)
        for layer in (f"blk.{index}." for index in range(layers)):
            tensors |= {layer + name: np.ones(WIDTH) for name in ["attn_norm", "ffn_norm"]}
            for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
                tensors[layer + name] = np.random.default_rng(len(tensors)).normal(0, noise, (WIDTH, WIDTH))
        for name, values in tensors.items():
            writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
