"""tokenizer.model, Gemma and Phi-3 against sentencepiece and tokenizers, on trained vocabularies."""

import json

import gguf
import pytest
from tokenizer_checks import (
    CORPUS,
    Quern,
    assert_same,
    ids_of,
    random_texts,
    train_sentencepiece,
    write_vocabulary,
)
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

RUNS = [character * count for count in range(6, 0, -1) for character in "\n▁" if character * count != "▁"]
TAGS = ["<table>", "</td>"]
TEXTS = random_texts(9, 300, [*TAGS, " " * 9, "\n" * 8, "▁▁", "[PAD1001]"])
GEMMA_ROLES = {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "bos_piece": "<bos>", "eos_piece": "<eos>"}


def train(**options):
    return train_sentencepiece(CORPUS[:400], vocab_size=1000, hard_vocab_limit=False, **options)


@pytest.fixture(scope="module")
def gemma():
    return train(add_dummy_prefix=False, user_defined_symbols=RUNS + TAGS, **GEMMA_ROLES)


@pytest.fixture(scope="module")
def llama():
    return train()


def pieces_of(spm):
    return [spm.id_to_piece(i) for i in range(len(spm))]


def types_of(spm):
    return [
        2 if spm.is_unknown(i) else 3 if spm.is_control(i) else 6 if spm.is_byte(i) else 1
        for i in range(len(spm))
    ]


def merges_of(spm):
    """As transformers makes them: every way to spell a piece, in the order of the scores."""
    pieces = [piece for piece, kind in zip(pieces_of(spm), types_of(spm), strict=True) if kind == 1]
    known = set(pieces)
    cuts = [(piece[:at], piece[at:]) for piece in pieces for at in range(1, len(piece))]
    return [cut for cut in cuts if known.issuperset(cut)]


def as_tokenizers(spm):
    vocab = {piece: i for i, piece in enumerate(pieces_of(spm))}
    tokenizer = Tokenizer(
        models.BPE(vocab, merges_of(spm), unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.add_special_tokens(
        [piece for piece, i in vocab.items() if spm.is_control(i) or spm.is_unknown(i)]
    )
    bos = spm.id_to_piece(spm.bos_id())
    tokenizer.post_processor = processors.TemplateProcessing(f"{bos} $A", special_tokens=[(bos, vocab[bos])])
    return tokenizer


def as_gemma(spm):
    tokenizer = as_tokenizers(spm)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    return tokenizer


def with_model(build, folder, spm, **files):
    (folder / "tokenizer.model").write_bytes(spm.serialized_model_proto())
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return Quern(build, folder)


def check_sentencepiece(quern, spm):
    expected = spm.encode(TEXTS, add_bos=True)
    assert_same(TEXTS, quern.encode(TEXTS, True), expected)
    assert_same(TEXTS, map("".join, quern.stream(expected, True, True)), spm.decode(expected))


def check_tokenizers(quern, reference, texts):
    expected = ids_of(reference, texts, True)
    assert_same(texts, quern.encode(texts, True), expected)
    assert_same(texts, map("".join, quern.stream(expected)), reference.decode_batch(expected, False))


@pytest.mark.parametrize("options", [{"user_defined_symbols": TAGS}, {"byte_fallback": False}], ids=str)
def test_tokenizer_model(build, tmp_path, options):
    spm = train(**options)
    assert_same(TEXTS, with_model(build, tmp_path, spm).encode(TEXTS, True), spm.encode(TEXTS, add_bos=True))


def test_tokenizer_model_with_its_configuration(build, llama, tmp_path):
    config = {"add_bos_token": False, "add_eos_token": True, "eos_token": "<stop>"}
    quern = with_model(build, tmp_path, llama, tokenizer_config=config, added_tokens={"<stop>": len(llama)})
    assert quern.encode(["the<stop>"], True) == [[*llama.encode("the"), len(llama), len(llama)]]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"model_type": "char"}, "that is not BPE"),
        ({"normalization_rule_name": "nmt_nfkc"}, "'nmt_nfkc'"),
        ({"remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
        ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix"),
    ],
)
def test_other_models_are_refused(build, tmp_path, options, reason):
    assert reason in with_model(build, tmp_path, train(**options)).error()


def test_a_damaged_model_is_named(build, llama, tmp_path):
    whole = llama.serialized_model_proto()
    for content in b"", whole[:5000], whole[:-1], b"version 1\noid sha256:0\n", b"\xff" * 20:
        (tmp_path / "tokenizer.model").write_bytes(content)
        assert "tokenizer.model: it is cut short" in Quern(build, tmp_path).error()


def test_gemma_from_tokenizer_model(build, gemma, tmp_path):
    listed = {gemma.piece_to_id(text): {"content": text, "normalized": False} for text in RUNS + TAGS}
    quern = with_model(build, tmp_path, gemma, tokenizer_config={"added_tokens_decoder": listed})
    converted, warnings = quern.convert(tmp_path / "model.gguf", 1024, "gemma3")
    assert warnings == ""
    check_sentencepiece(quern, gemma)
    check_sentencepiece(converted, gemma)


def test_gemma_3_as_llama_cpp_writes_it(build, gemma, tmp_path):
    tokens, types = pieces_of(gemma), types_of(gemma)
    for text in RUNS + TAGS:
        tokens[gemma.piece_to_id(text)], types[gemma.piece_to_id(text)] = text.replace("▁", " "), 4
    path = write_vocabulary(
        tmp_path / "model.gguf",
        "gemma3",
        tokenizer_model="llama",
        token_list=tokens,
        token_types=types,
        token_scores=[-1000.0 if kind == 4 else gemma.get_score(i) for i, kind in enumerate(types)],
        add_space_prefix=False,
        bos_token_id=2,
        eos_token_id=1,
        unk_token_id=3,
    )
    check_sentencepiece(Quern(build, path), gemma)


def test_gemma_3_from_tokenizer_json(build, gemma, tmp_path):
    reference = as_gemma(gemma)
    reference.add_tokens([AddedToken(text, normalized=False) for text in RUNS + TAGS])
    reference.add_special_tokens(["<start_of_turn>", "<end_of_turn>"])
    reference.save(str(tmp_path / "tokenizer.json"))
    folder = Quern(build, tmp_path)
    converted, warnings = folder.convert(tmp_path / "model.gguf", 1024, "gemma3")
    assert warnings == ""
    for quern in folder, converted:
        check_tokenizers(quern, reference, [*TEXTS, "<start_of_turn>user\n the<end_of_turn>\n"])
        assert quern.describe()["ends"] == [1, reference.token_to_id("<end_of_turn>")]
        assert quern.encode_quoted("\n\n<table>") == ids_of(reference, ["\n\n<table>"])[0]


def test_gemma_4(build, gemma, tmp_path):
    markers = {"<|turn>": 3, "<turn|>": 3, "<|tool_response>": 4, "<|channel>": 4, "<channel|>": 4}
    reference = as_gemma(gemma)
    reference.add_special_tokens(list(markers))
    reference.save(str(tmp_path / "tokenizer.json"))
    ids = [reference.token_to_id(marker) for marker in markers]
    merges = [" ".join(merge) for merge in merges_of(gemma)]
    theirs = write_vocabulary(
        tmp_path / "theirs.gguf",
        "gemma4",
        tokenizer_model="gemma4",
        token_list=pieces_of(gemma) + list(markers),
        token_types=types_of(gemma) + list(markers.values()),
        token_scores=[-1000.0] * reference.get_vocab_size(),
        token_merges=merges,
        bos_token_id=2,
        eos_token_id=1,
    )
    folder = Quern(build, tmp_path)
    converted, warnings = folder.convert(tmp_path / "model.gguf", 1024, "gemma4")
    fields, keys = gguf.GGUFReader(converted.model).fields, gguf.Keys.Tokenizer
    assert (warnings, fields[keys.MODEL].contents(), fields[keys.MERGES].contents()) == ("", "gemma4", merges)
    for quern in folder, converted, Quern(build, theirs):
        check_tokenizers(quern, reference, [*TEXTS, " the ".join(markers)])
        assert quern.describe()["ends"] == [1, *ids[1:3]]
        assert "".join(quern.stream([ids], skip_control=True)[0]) == "<|channel><channel|>"
        assert not set(quern.encode_quoted("".join(markers))) & set(ids)


def test_gemma_4_starts_with_bos_whatever_its_files_say(build, gemma, tmp_path):
    reference = as_gemma(gemma)
    reference.post_processor = None
    reference.save(str(tmp_path / "tokenizer.json"))
    config = {"model_type": "gemma4_unified", "text_config": {"bos_token_id": gemma.bos_id()}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    early = write_vocabulary(
        tmp_path / "early.gguf",
        "gemma4",
        tokenizer_model="gemma4",
        token_list=pieces_of(gemma),
        token_types=types_of(gemma),
        token_merges=[" ".join(merge) for merge in merges_of(gemma)],
        bos_token_id=gemma.bos_id(),
        add_bos_token=False,
    )
    for model in tmp_path, early:
        assert Quern(build, model).encode(["the"], True) == gemma.encode(["the"], add_bos=True)


def test_phi_3s_markers_take_the_space_after_them(build, llama, tmp_path):
    markers = ["<|user|>", "<|assistant|>", "<|end|>", "</s>"]
    reference = as_tokenizers(llama)
    reference.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    reference.add_special_tokens(
        ["<|endoftext|>", *(AddedToken(text, rstrip=True, special=True) for text in markers)]
    )
    reference.save(str(tmp_path / "tokenizer.json"))
    folder = Quern(build, tmp_path)
    converted, warnings = folder.convert(tmp_path / "model.gguf", 1024, "phi3")
    assert warnings == ""
    texts = random_texts(10, 200, [marker + "\n" for marker in [*markers, "<s>", "<|endoftext|>"]])
    for quern in folder, converted:
        assert_same(texts, quern.encode(texts), ids_of(reference, texts))
    assert "rstrip" in folder.convert(tmp_path / "llama.gguf", 1024)[1]
