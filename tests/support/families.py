"""Tiny random models of each family, made by transformers. Head counts are uneven, and windows short."""

import numpy as np
import torch
import transformers as hf

VOCABULARY = 211
TOKENS = np.random.default_rng(0).integers(3, VOCABULARY, size=300).tolist()

SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
HEADS = {"head_dim": 32}
ODD = {"vocab_size": VOCABULARY, "hidden_size": 72, "intermediate_size": 100, "num_hidden_layers": 2}
EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 128}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "partial_rotary_factor": 0.75,
    "short_factor": [1 + pair / 10 for pair in range(6)],
    "long_factor": [1.0 + pair for pair in range(6)],
}
HYBRID = SIZES | {
    "num_hidden_layers": 4,
    "head_dim": 64,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
}
GEMMA = SIZES | HEADS | {"sliding_window": 40}
GEMMA4 = GEMMA | {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "global_head_dim": 64,
    "vocab_size_per_layer_input": VOCABULARY,
    "final_logit_softcapping": 6.0,
}

DECODERS = {
    "llama 2": lambda: hf.LlamaConfig(**ODD, num_attention_heads=3),
    "llama 2, linear rope and biases": lambda: hf.LlamaConfig(
        **ODD,
        num_attention_heads=3,
        attention_bias=True,
        mlp_bias=True,
        rope_parameters={"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0},
    ),
    "llama 3": lambda: hf.LlamaConfig(**SIZES, tie_word_embeddings=True, rope_parameters=LLAMA3_ROPE),
    "mistral": lambda: hf.MistralConfig(
        **ODD, num_attention_heads=7, num_key_value_heads=1, head_dim=32, sliding_window=50
    ),
    "gpt-2": lambda: hf.GPT2Config(vocab_size=VOCABULARY, n_embd=72, n_layer=2, n_head=3, n_positions=300),
    "mixtral": lambda: hf.MixtralConfig(**SIZES, num_local_experts=5),
    "qwen2": lambda: hf.Qwen2Config(**SIZES),
    "qwen3, yarn": lambda: hf.Qwen3Config(
        **SIZES, **HEADS, rope_parameters=YARN, max_position_embeddings=512
    ),
    "qwen3-moe": lambda: hf.Qwen3MoeConfig(**SIZES, **HEADS, **EXPERTS, norm_topk_prob=True),
    "qwen3.5": lambda: hf.Qwen3_5TextConfig(**HYBRID),
    "qwen3.5-moe": lambda: hf.Qwen3_5MoeTextConfig(**HYBRID, **EXPERTS, shared_expert_intermediate_size=96),
    "gemma 2": lambda: hf.Gemma2Config(
        **GEMMA, query_pre_attn_scalar=32, attn_logit_softcapping=3.0, final_logit_softcapping=6.0
    ),
    "gemma 3": lambda: hf.Gemma3TextConfig(
        **GEMMA | {"num_hidden_layers": 6},
        query_pre_attn_scalar=32,
        rope_parameters={
            "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        },
    ),
    "gemma 4, shared keys and embeddings by layer": lambda: hf.Gemma4TextConfig(
        **GEMMA4, num_kv_shared_layers=2, hidden_size_per_layer_input=32, use_double_wide_mlp=True
    ),
    "gemma 4, experts": lambda: hf.Gemma4TextConfig(
        **GEMMA4,
        hidden_size_per_layer_input=0,
        attention_k_eq_v=True,
        num_global_key_value_heads=1,
        enable_moe_block=True,
        num_experts=7,
        top_k_experts=3,
        moe_intermediate_size=64,
    ),
    "phi-3": lambda: hf.Phi3Config(**SIZES, sliding_window=50),
    "phi-3, longrope": lambda: hf.Phi3Config(
        **SIZES,
        rope_parameters=dict(LONG_ROPE),
        original_max_position_embeddings=128,
        max_position_embeddings=1024,
    ),
    "gpt-oss": lambda: hf.GptOssConfig(
        **SIZES, **HEADS, num_local_experts=7, num_experts_per_tok=3, sliding_window=40
    ),
}

ENCODER = {key: value for key, value in SIZES.items() if key != "num_key_value_heads"} | {
    "num_attention_heads": 3
}
ENCODERS = {"bert": lambda: hf.BertConfig(**ENCODER), "nomic-bert": lambda: hf.NomicBertConfig(**ENCODER)}

# Multimodal models, of which only the text runs.
WRAPPERS = {
    "gemma 4, unified": lambda: hf.Gemma4UnifiedConfig(
        text_config={key: value for key, value in GEMMA4.items() if key != "vocab_size_per_layer_input"}
        | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
    ),
    "qwen3.5, tied from outside": lambda: hf.Qwen3_5Config(
        text_config=HYBRID | {"tie_word_embeddings": False},
        vision_config={"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2},
        tie_word_embeddings=True,
    ),
}


def random_model(family):
    """With weights large enough that each part shows in the result."""
    torch.manual_seed(0)
    maker = hf.AutoModelForCausalLM if family in DECODERS else hf.AutoModel
    maker = hf.AutoModelForImageTextToText if family in WRAPPERS else maker
    config = (DECODERS | ENCODERS | WRAPPERS)[family]()
    model = maker.from_config(config, attn_implementation="eager").eval()
    scalars = [(name, value) for name, value in model.named_buffers() if name.endswith("layer_scalar")]
    with torch.no_grad():
        for name, weight in [*model.named_parameters(), *scalars]:
            is_gain = weight.ndim == 1 and name.endswith(("weight", "scale", "scalar"))
            # Gemma's and Qwen3.5's gains are stored less one, so they start as zeros.
            weight.normal_(weight.mean().item() if is_gain else 0, 0.12)
            # Gemma 4 leaves it to these to keep its scores small.
            if family.startswith("gemma 4") and name.endswith("q_norm.weight"):
                weight *= 0.2
    return model


def logits_of(model, tokens=TOKENS):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


def row_errors(actual, expected):
    return np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
