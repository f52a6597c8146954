"""A small Parakeet with random weights, saved by transformers."""

import string

import torch
from recordings import spoken
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import (
    ParakeetCTCConfig,
    ParakeetFeatureExtractor,
    ParakeetForCTC,
    ParakeetProcessor,
    ParakeetTokenizer,
)

WORDS = [*string.ascii_lowercase, *(f"▁{letter}" for letter in string.ascii_lowercase), "▁é", "я"]
ENCODER = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 96,
    "subsampling_conv_channels": 32,
}


def save_parakeet(folder, pieces=WORDS, extractor=None, **settings):
    """The model, in evaluation mode, and its processor."""
    vocabulary = {piece: index for index, piece in enumerate(["<unk>", *pieces])}
    backend = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    backend.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")])
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = ParakeetTokenizer(tokenizer_object=backend, unk_token="<unk>", pad_token="<pad>")
    processor = ParakeetProcessor(ParakeetFeatureExtractor(**extractor or {}), tokenizer)

    torch.set_num_threads(1)  # at this size, threads only wait for each other
    torch.manual_seed(0)
    config = ParakeetCTCConfig(
        vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, encoder_config=ENCODER | settings
    )
    model = ParakeetForCTC(config).eval()
    # transformers' own initial values are so small, or so even, that most mistakes would not show.
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var") or (name.endswith("weight") and tensor.ndim == 1):
            tensor.uniform_(0.5, 1.5)
        elif name.endswith("weight"):
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.5 if "bias_" in name else 0.1)
    # Without its constant part, the output follows the audio and the text has many tokens.
    inputs = processor.feature_extractor(
        spoken("Any sentence will do."), sampling_rate=16000, return_tensors="pt"
    )
    logits = model(**inputs).logits[0].detach()
    model.ctc_head.bias.data -= logits.mean(0)
    model.ctc_head.bias.data[tokenizer.pad_token_id] += 1.5 * logits.std(0).mean()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor
