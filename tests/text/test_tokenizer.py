"""Ids and text against tokenizers, transformers and sentencepiece, on real and trained vocabularies."""

import codecs
import json
import random
from itertools import accumulate

import gguf
import pytest
from tokenizer_checks import (
    CORPUS,
    MARKERS,
    PLAIN_TEXTS,
    TEXTS,
    Quern,
    assert_same,
    ids_of,
    random_texts,
    reference_of,
    train_sentencepiece,
    write_vocabulary,
)
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LEAD, SIGNS = r"[^\r\n\p{L}\p{N}]?", r" ?[^\s\p{L}\p{N}]+"
LLAMA3 = CONTRACTIONS + r"|\p{N}{1,3}|" + SIGNS + r"[\r\n]*|" + SPACES
QWEN2 = CONTRACTIONS + r"|\p{N}|" + SIGNS + r"[\r\n]*|" + SPACES
ENDINGS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
QWEN35 = rf"{ENDINGS}|{LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{SPACES}"
O200K = rf"{LEAD}{UPPER}*{LOWER}+{ENDINGS}?|{LEAD}{UPPER}+{LOWER}*{ENDINGS}?"
O200K += rf"|\p{{N}}{{1,3}}|{SIGNS}[\r\n/]*|{SPACES}"
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SIGNS}[\r\n/]*|{SPACES}"


def with_bos(tokenizer):
    special = [("<s>", tokenizer.token_to_id("<s>"))]
    template = processors.TemplateProcessing(single="<s> $A", special_tokens=special)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


@pytest.fixture(scope="module")
def spm():
    return train_sentencepiece(CORPUS, vocab_size=1500, allow_whitespace_only_pieces=True)


def sentencepiece_style(spm, pre_tokenizer=None, **options):
    """As Llama 2's tokenizer.json: every way to make a piece is a merge, in the order of the scores."""
    vocab = {spm.id_to_piece(i): i for i in range(len(spm))}
    cuts = [(piece[:at], piece[at:]) for piece in list(vocab)[259:] for at in range(1, len(piece))]
    merges = [(left, right) for left, right in cuts if left in vocab and right in vocab]
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True} | options
    tokenizer = Tokenizer(models.BPE(vocab, merges, **options))
    if pre_tokenizer:
        tokenizer.pre_tokenizer = pre_tokenizer
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    undo = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence(undo)
    tokenizer.add_special_tokens(["<unk>", *MARKERS])
    return with_bos(tokenizer)


def byte_level_style(*steps, normalizer=None, ignore_merges=False, dropped="quern"):
    tokenizer = Tokenizer(models.BPE())
    if normalizer:
        tokenizer.normalizer = normalizer
    # Trained across word boundaries, so that a wrong split shows in the ids.
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        CORPUS, trainers.BpeTrainer(vocab_size=1500, initial_alphabet=alphabet, show_progress=False)
    )
    model = json.loads(tokenizer.to_str())["model"]
    merges = [
        tuple(merge) for merge in model["merges"] if "".join(merge) != dropped
    ]  # only a whole word gives it
    tokenizer.model = models.BPE(model["vocab"], merges, ignore_merges=ignore_merges)
    tokenizer.pre_tokenizer = pre.Sequence(list(steps))
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(MARKERS)
    return with_bos(tokenizer)


def split_by(pattern, **options):
    steps = pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(add_prefix_space=False, use_regex=False)
    return byte_level_style(*steps, **options)


def with_flagged_tokens(tokenizer):
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<both>", lstrip=True, rstrip=True, normalized=True),
            AddedToken("ox", single_word=True, normalized=False),
            AddedToken("ox cart", normalized=False),
            AddedToken("cafe\u0301", normalized=True),
            AddedToken("\t\t", normalized=True),
        ]
    )
    tokenizer.add_special_tokens([AddedToken("<|im_end|>", normalized=True, special=True)])
    return tokenizer


TRAINED = {
    "llama2": sentencepiece_style,
    "metaspace_first": lambda spm: sentencepiece_style(
        spm, pre.Metaspace(prepend_scheme="first", split=False)
    ),
    "metaspace_always": lambda spm: sentencepiece_style(
        spm, pre.Metaspace(prepend_scheme="always", split=True)
    ),
    "metaspace_never": lambda spm: sentencepiece_style(
        spm, pre.Metaspace(prepend_scheme="never", split=False)
    ),
    "digits_metaspace": lambda spm: sentencepiece_style(
        spm, pre.Sequence([pre.Digits(), pre.Metaspace(prepend_scheme="first")])
    ),
    "fused_unknown": lambda spm: sentencepiece_style(spm, byte_fallback=False),
    "unknown": lambda spm: sentencepiece_style(spm, byte_fallback=False, fuse_unk=False),
    "flagged_llama2": lambda spm: with_flagged_tokens(sentencepiece_style(spm)),
    "llama3": lambda _: split_by(LLAMA3, ignore_merges=True),
    "tekken": lambda _: split_by(TEKKEN, ignore_merges=True),
    "qwen2": lambda _: split_by(QWEN2, normalizer=normalizers.NFC()),
    "qwen35": lambda _: split_by(QWEN35, normalizer=normalizers.NFC()),
    "gpt_oss": lambda _: split_by(O200K, ignore_merges=True),
    "phi4_mini": lambda _: byte_level_style(
        pre.Split(Regex(O200K), "removed", invert=True),
        pre.ByteLevel(add_prefix_space=False, use_regex=False),
        dropped=None,
    ),
    "flagged_qwen2": lambda _: with_flagged_tokens(split_by(QWEN2, normalizer=normalizers.NFC())),
    "odd_pattern": lambda _: split_by(r"(?:a|\p{Lu})+|\d*"),
    "prefix_space": lambda _: byte_level_style(
        pre.Split("...", "isolated"), pre.ByteLevel(add_prefix_space=True)
    ),
}
REAL = ["smollm2", "gpt2"]


@pytest.fixture(scope="module")
def folders(request, spm, tmp_path_factory):
    made = {}

    def folder_of(name):
        if name in REAL:
            return request.getfixturevalue(name)
        if name not in made:
            made[name] = tmp_path_factory.mktemp("словарь " + name)
            TRAINED[name](spm).save(str(made[name] / "tokenizer.json"))
        return made[name]

    return folder_of


@pytest.fixture
def edited(build, folders, tmp_path):
    """A copy of a tokenizer with other top-level values or model options, and with more files."""

    def edit(name, model=None, files=None, **changes):
        content = json.loads((folders(name) / "tokenizer.json").read_bytes()) | changes
        content["model"] |= model or {}
        for file, value in ({"tokenizer.json": content} | (files or {})).items():
            (tmp_path / file).write_bytes(value if isinstance(value, bytes) else json.dumps(value).encode())
        return Quern(build, tmp_path)

    return edit


@pytest.mark.parametrize("name", [*REAL, *TRAINED])
def test_ids_match_tokenizers(build, folders, name):
    quern, reference = Quern(build, folders(name)), reference_of(folders(name))
    assert_same(TEXTS, quern.encode(TEXTS), ids_of(reference, TEXTS))
    assert_same(PLAIN_TEXTS, quern.encode(PLAIN_TEXTS, True), ids_of(reference, PLAIN_TEXTS, True))


@pytest.mark.parametrize("name", ["smollm2", "llama3"])
def test_folders_match_transformers(build, folders, edited, name):
    # AutoTokenizer's classes rebuild the pipeline, and so lose SmolLM2's Digits step; this one does not.
    from transformers import PreTrainedTokenizerFast

    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "add_bos_token": False,  # tokenizer.json has the last word
        "bos_token": "<s>",
        "eos_token": {"__type": "AddedToken", "content": "</s>", "normalized": False},
        "pad_token": "<left>",
        "additional_special_tokens": ["grinds"],
    }
    quern = (
        Quern(build, folders(name)) if name in REAL else edited(name, files={"tokenizer_config.json": config})
    )
    reference = PreTrainedTokenizerFast.from_pretrained(quern.model)
    texts = [text for text in TEXTS if not text.startswith("<s>")]
    assert_same(texts, quern.encode(texts, True), reference(texts).input_ids)
    facts = quern.describe()
    assert [facts[key] for key in ("size", "bos", "eos", "template")] == [
        len(reference),
        reference.bos_token_id,
        reference.eos_token_id,
        reference.chat_template or "",
    ]


@pytest.mark.parametrize("name", ["smollm2", "llama2", "llama3", "tekken", "qwen2"])
def test_long_runs_on_a_small_stack(build, folders, name):
    texts = [character * (128 << 10) for character in "a \n"] + ["a" + "\u0301\u0323" * (8 << 10)]
    assert_same(texts, Quern(build, folders(name)).encode(texts), ids_of(reference_of(folders(name)), texts))


def test_a_pattern_that_outgrows_the_compiled_codes_stack(build, folders):
    folder, texts = folders("odd_pattern"), ["aB" * (16 << 10)]
    assert_same(texts, Quern(build, folder).encode(texts), ids_of(reference_of(folder), texts))


@pytest.mark.parametrize("name", ["smollm2", "llama2", "qwen2"])
def test_invalid_utf8_is_read_as_replacement_characters(build, folders, name):
    rng = random.Random(4)
    texts = [
        bytes(rng.choices(b"a \x80\x90\xa0\xbf\xc0\xc3\xe0\xe2\xed\xf0\xf4\xff", k=8)) for _ in range(500)
    ]
    expected = ids_of(reference_of(folders(name)), [text.decode(errors="replace") for text in texts])
    assert_same(texts, Quern(build, folders(name)).encode(texts), expected)


@pytest.mark.parametrize("name", [*REAL, "llama2", "flagged_llama2", "flagged_qwen2"])
def test_literal_ranges_hide_only_control_tokens(build, folders, name):
    quern, reference = Quern(build, folders(name)), reference_of(folders(name))

    def encode_marked(cases):
        requests = []
        for parts in cases:  # every second part is literal
            ends = list(accumulate(len(part.encode()) for part in parts))
            requests.append(["encode", 0, "x" + "".join(parts).encode().hex(), *ends[:-1]])
        return [list(map(int, answer)) for answer in quern.ask(requests)]

    turns = [("<|endoftext|>e\u0301 ", text, " <|im_end|>") for text in PLAIN_TEXTS]
    assert_same(turns, encode_marked(turns), ids_of(reference, map("".join, turns)))

    quotes = [("", text, "") for text in random_texts(5, 200, MARKERS)]
    quotes += [("e\u0301  <|im_", "e", "nd|>"), (" <|endoftext|", ">", ""), (" <", "/s>", "")]
    reference.encode_special_tokens = True
    assert_same(quotes, encode_marked(quotes), ids_of(reference, map("".join, quotes)))


def test_bos_is_never_doubled_and_eos_is_added(edited, folders):
    reference = reference_of(folders("llama2"))
    reference.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    quern = edited("llama2", post_processor=json.loads(reference.to_str())["post_processor"])
    assert quern.encode(["the", "<s>the", ""], True) == ids_of(reference, ["the", "the", ""], True)
    assert quern.encode(["<s>"], True, literal=[0, 3])[0].count(1) == 1


@pytest.mark.parametrize("name", [*REAL, "llama2", "llama3"])
@pytest.mark.parametrize("skip_control", [False, True])
def test_decoding_matches_tokenizers(build, folders, name, skip_control):
    reference = reference_of(folders(name))
    sequences = ids_of(reference, [text.replace("\x04", "") for text in TEXTS])
    streams = Quern(build, folders(name)).stream(sequences, skip_control, strip=True)
    expected = [reference.decode(ids, skip_special_tokens=skip_control) for ids in sequences]
    assert_same(TEXTS, map("".join, streams), expected)


def test_streamed_bytes_decode_as_in_python(build, folders, spm):
    rng = random.Random(6)
    cases = [
        bytes(rng.choices(b"a \x80\x90\xa0\xbf\xc0\xc3\xe0\xe2\xed\xf0\xf4\xff", k=8)) for _ in range(2000)
    ]
    sequences = [[*(spm.piece_to_id(f"<0x{byte:02X}>") for byte in case), 10**6, -1] for case in cases]
    for case, stream in zip(cases, Quern(build, folders("llama2")).stream(sequences), strict=True):
        assert "".join(stream) == case.decode(errors="replace")
        # Nothing that Python's streaming decoder has given out is still held back.
        assert "".join(stream[:-1]).startswith(codecs.getincrementaldecoder("utf-8")("replace").decode(case))


@pytest.mark.parametrize(
    ("name", "pre_name"),
    [
        ("smollm2", "smollm"),
        ("gpt2", "gpt-2"),
        ("llama3", "llama-bpe"),
        ("tekken", "tekken"),
        ("qwen2", "qwen2"),
        ("qwen35", "qwen35"),
        ("gpt_oss", "gpt-4o"),
        ("phi4_mini", "gpt-4o"),
        ("llama2", "default"),
        ("metaspace_never", "default"),
    ],
)
def test_gguf_gives_the_folders_ids(build, folders, tmp_path, name, pre_name):
    quern, reference = Quern(build, folders(name)), reference_of(folders(name))
    facts = quern.describe()
    rows = facts["size"] + 5
    converted, warnings = quern.convert(tmp_path / "model.gguf", rows)
    assert warnings == ""
    assert_same(TEXTS, converted.encode(TEXTS), ids_of(reference, TEXTS))
    assert converted.encode(["the"], True) == ids_of(reference, ["the"], True)
    assert converted.stream([[rows - 1]]) == [["", ""]]
    converted_facts = converted.describe()
    assert converted_facts["size"] == rows
    assert all(converted_facts[key] == facts[key] for key in ("bos", "unk", "pad", "template"))
    assert set(converted_facts["ends"]) >= set(facts["ends"])
    if name not in REAL:  # the gguf package takes seconds over a large vocabulary
        fields = gguf.GGUFReader(converted.model).fields
        assert fields[gguf.Keys.Tokenizer.PRE].contents() == pre_name
        assert fields[gguf.Keys.Tokenizer.TOKEN_TYPE].contents()[-6:-4] == [
            gguf.TokenType.CONTROL,
            gguf.TokenType.UNUSED,
        ]
    else:
        assert len(pre_name).to_bytes(8, "little") + pre_name.encode() in converted.model.read_bytes()[:1000]


def test_metaspace_is_written_as_sentencepiece_with_a_warning(build, folders, spm, tmp_path):
    converted, warnings = Quern(build, folders("metaspace_first")).convert(tmp_path / "model.gguf", 2000)
    assert "Metaspace" in warnings
    assert_same(PLAIN_TEXTS, converted.encode(PLAIN_TEXTS), spm.encode(PLAIN_TEXTS))


def test_gguf_scores_match_sentencepiece(build, spm, tmp_path):
    path = write_vocabulary(
        tmp_path / "model.gguf",
        "llama",
        tokenizer_model="llama",
        token_list=[spm.id_to_piece(i) for i in range(len(spm))],
        token_scores=[spm.get_score(i) for i in range(len(spm))],
        token_types=[2, 3, 3] + [6] * 256 + [1] * (len(spm) - 259),
    )
    quern = Quern(build, path)
    texts = PLAIN_TEXTS + [character * (128 << 10) for character in "a \n"]
    assert_same(texts, quern.encode(texts, True), spm.encode(texts, add_bos=True))
    sequences = spm.encode(PLAIN_TEXTS, add_bos=True)
    assert_same(PLAIN_TEXTS, map("".join, quern.stream(sequences, True, True)), spm.decode(sequences))


@pytest.mark.parametrize(
    ("name", "rows", "reason"),
    [
        ("odd_pattern", 2000, "no tokenizer.ggml.pre name"),
        ("prefix_space", 2000, "no tokenizer.ggml.pre name"),
        ("metaspace_always", 2000, "does more than SentencePiece"),
        ("unknown", 2000, "lacks byte fallback"),
        ("llama3", 100, "embedding has 100 rows"),
    ],
)
def test_what_gguf_cannot_express_is_refused(build, folders, tmp_path, name, rows, reason):
    assert reason in Quern(build, folders(name)).error(tmp_path / "model.gguf", rows)


def test_merges_that_scores_cannot_express_are_refused(edited, tmp_path):
    assert "never merges" in edited("llama2", model={"merges": []}).error(tmp_path / "model.gguf", 2000)


def test_whole_words_are_not_assumed_where_they_change_ids(edited, tmp_path):
    quern = edited("gpt_oss", model={"ignore_merges": False})
    assert "no tokenizer.ggml.pre name" in quern.error(tmp_path / "model.gguf", 2000)


@pytest.mark.parametrize(
    ("markers", "ends", "shown"),
    [
        ("<|end|> <|user|>", "<|end|>", ""),
        ("<|end|> <|return|> <|call|> <|channel|>", "<|return|> <|call|>", "<|end|> <|channel|>"),
    ],
    ids=["phi", "gpt_oss"],
)
def test_what_ends_a_reply_and_what_it_shows(build, folders, tmp_path, markers, ends, shown):
    reference = reference_of(folders("gpt_oss"))
    reference.add_special_tokens(markers.split())
    reference.save(str(tmp_path / "tokenizer.json"))
    ids = [reference.token_to_id(marker) for marker in markers.split()]
    folder = Quern(build, tmp_path)
    for quern in folder, folder.convert(tmp_path / "model.gguf", 2000)[0]:
        assert [reference.id_to_token(i) for i in quern.describe()["ends"] if i in ids] == ends.split()
        assert "".join(quern.stream([ids], skip_control=True)[0]) == shown.replace(" ", "")
        assert not set(quern.encode_quoted(markers)) & set(ids)


def split_step(pattern, behavior="Isolated"):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}


def doubling(count):
    step = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
    return {"type": "Sequence", "normalizers": [step] * count}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model": {"type": "Unigram"}}, "'Unigram' is not supported"),
        ({"model": {"dropout": 0.1}}, "'dropout' is not supported"),
        ({"model": {"end_of_word_suffix": "</w>"}}, "'end_of_word_suffix' is not supported"),
        ({"model": {"merges": ["a nothing"]}}, "needs the token 'nothing'"),
        ({"model": {"vocab": {"a": 10**12}}}, "1000000000000 is not a token id"),
        ({"model": {"vocab": {"a": 0, "b": 0}}}, "both have the id 0"),
        ({"model": {"vocab": 3}}, "tokenizer.json does not have the expected structure"),
        ({"normalizer": {"type": "NFKC"}}, "'NFKC' is not supported"),
        ({"normalizer": doubling(10)}, "1024 times longer"),
        ({"normalizer": doubling(100)}, "more than 16"),
        ({"pre_tokenizer": {"type": "Whitespace"}}, "'Whitespace' is not supported"),
        ({"pre_tokenizer": split_step(" ", "Removed")}, "'Removed' is not supported"),
        ({"pre_tokenizer": split_step("a", "Removed") | {"invert": True}}, "'Removed' is not supported"),
        ({"pre_tokenizer": split_step(r"\w+")}, r"uses '\w'"),
        ({"pre_tokenizer": split_step(r"\p{N}{1,3}+")}, "uses '}+'"),
        ({"pre_tokenizer": split_step("(")}, "cannot be compiled"),
        ({"post_processor": {"type": "RobertaProcessing"}}, "'RobertaProcessing' is not supported"),
        ({"decoder": {"type": "CTC"}}, "'CTC' is not supported"),
        ({"files": {"chat_template.jinja": "hi".encode("utf-16")}}, "is not UTF-8"),
    ],
)
def test_unsupported_and_damaged_files_are_named(edited, changes, reason):
    assert reason in edited("llama2", **changes).error()


def test_a_folder_without_a_tokenizer_is_named(build, tmp_path):
    assert "has no tokenizer.json" in Quern(build, tmp_path).error()


def test_configuration_files(edited, folders, tmp_path):
    id_of = reference_of(folders("llama3")).token_to_id
    known = [id_of("<|im_end|>"), id_of("<|endoftext|>")]
    templates = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]
    files = {
        "tokenizer_config.json": {"chat_template": templates},
        "special_tokens_map.json": {"eos_token": {"content": "</s>"}, "pad_token": "<s>"},
        "config.json": {"eos_token_id": 9, "pad_token_id": -1},
    }
    facts = edited("llama3", files=files).describe()
    assert (facts["template"], facts["eos"], facts["pad"]) == ("plain", id_of("</s>"), id_of("<s>"))
    assert facts["ends"] == [9, id_of("</s>"), *known]

    files["generation_config.json"] = {"eos_token_id": [5, 6, 7]}
    files["chat_template.jinja"] = "one\r\ntwo".encode("utf-8-sig")
    quern = edited("llama3", files=files)
    for model in quern, quern.convert(tmp_path / "model.gguf", 2000)[0]:
        facts = model.describe()
        assert (facts["template"], facts["ends"]) == ("one\ntwo", [5, 6, 7, id_of("</s>"), *known])


@pytest.mark.parametrize("name", ["llama3", "llama2"])
def test_markers_that_are_not_special_stay_text_when_quoted(build, folders, tmp_path, name):
    reference = reference_of(folders(name))
    markers, others = ["<think>", "[TURN]", "<|user|>", "<end_of_turn>"], ["<unrelated>", "ox", "\t\t"]
    reference.add_tokens([AddedToken(text, normalized=text == "[TURN]") for text in markers + others])
    reference.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "chat_template.jinja").write_text("\t\tox[TURN]<think>{{ '<|' + role + '|>' }}")
    folder = Quern(build, tmp_path)
    for quern in folder, folder.convert(tmp_path / "model.gguf", 2000)[0]:
        for text in markers + others:
            token = reference.token_to_id(text)
            assert token in quern.encode([text])[0]
            assert (token in quern.encode([text], literal=[0, len(text)])[0]) == (text in others), text
        assert quern.stream([[reference.token_to_id("<think>")]], skip_control=True) == [["<think>", ""]]
        assert reference.token_to_id("<end_of_turn>") in quern.describe()["ends"]
    texts = random_texts(7, 200, markers + others)
    assert_same(texts, folder.encode(texts), ids_of(reference, texts))


@pytest.mark.parametrize("as_files", [False, True])
def test_the_template_for_tools_is_converted(build, folders, tmp_path, as_files):
    from transformers import PreTrainedTokenizerFast

    saved = PreTrainedTokenizerFast(tokenizer_object=reference_of(folders("llama3")))
    saved.chat_template = {"default": "plain", "tool_use": "tools"}
    saved.save_pretrained(tmp_path)
    if not as_files:
        (tmp_path / "chat_template.jinja").unlink()
        (tmp_path / "additional_chat_templates/tool_use.jinja").unlink()
        named = [{"name": name, "template": text} for name, text in saved.chat_template.items()]
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    fields = gguf.GGUFReader(Quern(build, tmp_path).convert(tmp_path / "model.gguf", 2000)[0].model).fields
    keys = gguf.Keys.Tokenizer
    assert fields[keys.CHAT_TEMPLATE].contents() == "plain"
    assert fields[keys.CHAT_TEMPLATE_N.format(name="tool_use")].contents() == "tools"
    assert fields[keys.CHAT_TEMPLATES].contents() == ["tool_use"]


def test_options_of_added_tokens_are_dropped_with_a_warning(build, folders, tmp_path):
    converted, warnings = Quern(build, folders("flagged_qwen2")).convert(tmp_path / "model.gguf", 2000)
    assert "lstrip" in warnings and "'<left>'" in warnings
    assert converted.encode(["a<left>b"]) == ids_of(reference_of(folders("flagged_qwen2")), ["a<left>b"])


@pytest.mark.parametrize("name", ["llama3", "llama2"])
def test_added_tokens_past_the_embedding_are_dropped_with_a_warning(edited, folders, tmp_path, name):
    reference = reference_of(folders(name))
    rows = reference.get_vocab_size()
    quern = edited(name, files={"tokenizer_config.json": {"pad_token": "[PAD]"}})
    converted, warnings = quern.convert(tmp_path / "model.gguf", rows)
    assert "'[PAD]'" in warnings
    assert (converted.describe()["size"], converted.describe()["pad"]) == (rows, -1)
    assert_same(TEXTS, converted.encode(TEXTS), ids_of(reference, TEXTS))
