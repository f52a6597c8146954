"""What the package computes, against transformers and known words."""

import gc

import numpy as np
import pytest
import torch
import transformers
from families import TOKENS, VOCABULARY, logits_of, random_model, row_errors
from recordings import spoken, wav_bytes
from tiny_models import relative_error


@pytest.mark.parametrize(("device", "tolerance"), [("cpu", 1e-3), ("reference", 2e-5)])
def test_logits_of_a_model_without_a_tokenizer(quern, device, tolerance, tmp_path):
    theirs = random_model("qwen3, yarn")
    theirs.save_pretrained(tmp_path)
    with quern.TextModel(tmp_path, device=device, context_tokens=len(TOKENS)) as model:
        assert (model.device.name, model.architecture, model.has_chat_template) == (device, "qwen3", False)
        assert model.parameters == theirs.num_parameters()
        logits = model.logits(np.array(TOKENS))
        with pytest.raises(quern.QuernError, match="301 tokens but the context holds 300"):
            model.logits([*TOKENS, 5])
        with pytest.raises(quern.QuernError, match="tokenizer"):
            model.complete(TOKENS[:5])
    del model
    gc.collect()
    assert (logits.dtype, logits.shape, logits.flags.writeable) == (np.float32, (300, VOCABULARY), True)
    assert relative_error(logits, logits_of(theirs)) < tolerance


def test_a_real_chat(speaker, smollm2):
    messages = [
        {"role": "system", "content": "Sé breve."},
        {"role": "user", "content": "Name three colours."},
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    reply = speaker.chat(messages, temperature=0, max_tokens=12)
    pieces = list(reply)
    assert len(pieces) > 5 and "".join(pieces) == reply.text == tokenizer.decode(reply.tokens)
    assert (reply.summary.prompt_tokens, reply.summary.generated_tokens) == (len(prompt), 12)

    theirs = transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype=torch.float32)
    assert logits_of(theirs, prompt + reply.tokens[:-1])[-12:].argmax(1).tolist() == reply.tokens
    text = "Zwei Steine: 石臼!"
    assert speaker.tokenize(text) == tokenizer.encode(text, add_special_tokens=False)
    assert speaker.detokenize(speaker.tokenize(text)) == text


def test_real_embeddings(quern, encoder, minilm):
    texts = ["A quern grinds grain.", "Zwei Steine, übereinander: 石臼!", "The upper stone turns. " * 30]
    tokenizer = transformers.AutoTokenizer.from_pretrained(minilm)
    theirs = transformers.AutoModel.from_pretrained(minilm)

    def states(text, **options):
        with torch.no_grad():
            return theirs(**tokenizer(text, return_tensors="pt", **options)).last_hidden_state[0].numpy()

    means = np.array([states(text).mean(0) for text in texts])
    vectors = encoder.embed(iter(texts))
    assert vectors.dtype == np.float32
    assert row_errors(vectors, means / np.linalg.norm(means, axis=1, keepdims=True)).max() < 1e-3
    assert np.array_equal(encoder.embed(texts[1]), vectors[1])
    assert encoder.embed([]).shape == (0, encoder.dimensions) == (0, 384)

    with quern.EmbeddingModel(minilm, context_tokens=20, pooling="cls", normalize=False) as short:
        with pytest.raises(quern.QuernError, match="text 3 has 152 tokens .* truncate=True") as failure:
            short.embed(texts)
        assert failure.value.code == "context_full"
        expected = states(texts[2], truncation=True, max_length=20)[0]
        assert row_errors(short.embed(texts[2], truncate=True), expected) < 1e-3


def test_real_speech_from_a_path_bytes_and_samples(whisper, tmp_path):
    words = "Thank you very much for your help."
    samples = spoken(words)
    path = tmp_path / "запись.wav"
    path.write_bytes(wav_bytes(samples, 16000, "<f4"))
    heard, progress = [], []
    transcript = whisper.transcribe(path, on_segment=heard.append, on_progress=progress.append)
    assert transcript.text == words and heard == transcript.segments
    assert heard[0].language == "en" and "de" in whisper.languages
    assert heard[0].start == 0 and 1.5 < heard[-1].end <= len(samples) / 16000
    assert progress[-1].done == progress[-1].total > 1500
    assert whisper.transcribe(path.read_bytes(), language="English") == transcript
    strided = np.repeat(samples.astype(np.float64), 4)[::2]
    assert whisper.transcribe(strided, sample_rate=32000, language="en", beam=2).text == words
