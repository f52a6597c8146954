"""BERT's tokenizer against tokenizers, on the real cased and uncased vocabularies."""

import json
import shutil
from pathlib import Path

import gguf
import pytest
from huggingface_hub import snapshot_download
from tokenizer_checks import (
    ASSIGNED,
    Quern,
    assert_same,
    ids_of,
    random_texts,
    reference_of,
    write_vocabulary,
)
from tokenizers import (
    BertWordPieceTokenizer,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

# Unicode has moved these to other categories since the tables of tokenizers were made.
MOVED = "\u166d\u1734\u1885\u1886"
WORDS = [
    "[SEP]",
    "[MASK]",
    "[mask]",
    "[unused5]",
    "##ing",
    "unaffable",
    "İ",
    "ΟΔΟΣ",
    "\ufffd",
    "\ue000",
    "$+",
    "Newword",
]
TEXTS = [text for text in random_texts(8, 300, WORDS) if not set(text) & set(MOVED)]
TEXTS += [letter * count for letter in "aя" for count in (100, 101)] + ["a" * 100_000, "a" + "\u0301" * 200]
TEXTS += ["a\U00020000a\U0002b820a\U0002b920a"]


@pytest.fixture(scope="module", params=["uncased", "cased"])
def bert(request):
    files = ["tokenizer.json", "tokenizer_config.json", "vocab.txt"]
    return Path(snapshot_download(f"google-bert/bert-base-{request.param}", allow_patterns=files))


def check(quern, reference):
    expected = ids_of(reference, TEXTS, True)
    assert_same(TEXTS, quern.encode(TEXTS, True), expected)
    for skip in False, True:
        texts = [reference.decode(ids, skip_special_tokens=skip) for ids in expected]
        assert_same(TEXTS, map("".join, quern.stream(expected, skip, strip=True)), texts)


def test_a_folder_and_its_conversion(build, bert, tmp_path):
    quern, reference = Quern(build, bert), reference_of(bert)
    converted, warnings = quern.convert(tmp_path / "model.gguf", 30528, "bert")
    assert warnings == ""
    check(quern, reference)
    check(converted, reference)
    assert quern.encode(["the"]) == ids_of(reference, ["the"])
    assert reference.token_to_id("[SEP]") not in quern.encode_quoted("[SEP]")


def test_a_gguf_that_names_neither_case_nor_special_tokens(build, bert, tmp_path):
    def spelled(token):
        return token if token[0] + token[-1] == "[]" else token[2:] if token[:2] == "##" else "▁" + token

    reference = reference_of(bert)
    tokens = [spelled(reference.id_to_token(i)) for i in range(reference.get_vocab_size())]
    special = reference.get_added_tokens_decoder()
    types = [3 if i in special else 1 for i in range(len(tokens))]
    keys = {"tokenizer_model": "bert", "token_list": tokens, "token_types": types, "add_eos_token": False}
    check(Quern(build, write_vocabulary(tmp_path / "model.gguf", "bert", **keys)), reference)


def test_vocab_txt(build, bert, tmp_path):
    shutil.copy(bert / "tokenizer_config.json", tmp_path)
    (tmp_path / "vocab.txt").write_bytes((bert / "vocab.txt").read_bytes().replace(b"\n", b"\r\n"))
    lowercase = json.loads((bert / "tokenizer_config.json").read_bytes())["do_lower_case"]
    reference = BertWordPieceTokenizer(str(bert / "vocab.txt"), lowercase=lowercase)
    reference.add_tokens(["newword"])
    (tmp_path / "added_tokens.json").write_text(json.dumps({"newword": reference.token_to_id("newword")}))
    check(Quern(build, tmp_path), reference)


def spelling_everything(folder, characters, longest=100, **options):
    """With a token for each character, no mistake of the normalizer hides in [UNK]."""
    letters = [character for character in characters if not character.isspace() and character != "▁"]
    tokens = ["[UNK]", "[CLS]", "[SEP]", *letters, *("##" + letter for letter in letters)]
    vocab = {token: i for i, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(vocab, unk_token="[UNK]", max_input_chars_per_word=longest))
    tokenizer.add_special_tokens(tokens[:3])
    tokenizer.normalizer = normalizers.BertNormalizer(**options)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.decoder = decoders.WordPiece(cleanup=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def test_every_character(build, tmp_path):
    # Of the ideographs and Hangul's syllables, a sample will do.
    characters = [c for c in ASSIGNED if c not in MOVED and not ("\u3400" < c < "\ud7a3" and ord(c) % 64)]
    reference = spelling_everything(tmp_path, characters)
    texts = [" ".join(f"a{c}a" for c in characters[at : at + 20]) for at in range(0, len(characters), 20)]
    assert_same(texts, Quern(build, tmp_path).encode(texts), ids_of(reference, texts))


@pytest.mark.parametrize("lowercase", [False, True])
def test_accents_apart_from_case(build, tmp_path, lowercase):
    reference = spelling_everything(
        tmp_path, ASSIGNED[:1200], lowercase=lowercase, strip_accents=not lowercase
    )
    quern = Quern(build, tmp_path)
    check(quern, reference)
    converted = quern.convert(tmp_path / "model.gguf", reference.get_vocab_size(), "bert")[0]
    assert_same(TEXTS, converted.encode(TEXTS), ids_of(reference, TEXTS))
    fields = gguf.GGUFReader(converted.model).fields
    keys = gguf.Keys.Tokenizer
    assert [fields[key].contents() for key in (keys.MODEL, keys.BOS_ID, keys.SEP_ID)] == ["bert", 1, 2]
    assert {"[CLS]", "▁a", "a"} <= set(fields[keys.LIST].contents())


def test_what_gguf_cannot_hold(build, tmp_path):
    quern = Quern(build, tmp_path)
    check(quern, spelling_everything(tmp_path, "ab日本語", clean_text=False, handle_chinese_chars=False))
    assert "not BERT's usual one" in quern.error(tmp_path / "model.gguf", 100)
    spelling_everything(tmp_path, "a", longest=10**9)
    assert quern.encode(["a" * 500_000]) == [[3] + [4] * 499_999]  # in linear time
    assert "max_input_chars_per_word" in quern.convert(tmp_path / "model.gguf", 100)[1]
