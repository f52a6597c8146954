"""Texts that trip tokenizers up, and quern's answers to them through tokenizer_tool."""

import io
import random
import subprocess
import unicodedata

import gguf
import sentencepiece
from tokenizers import Tokenizer

MARKERS = ["<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|endoftext|>"]
FLAGGED = ["<left>", "<right>", "<both>", "ox", "ox cart", "cafe\u0301", "\t\t"]
FRAGMENTS = [
    *[
        "the",
        "The",
        "quern",
        "grinds",
        "GRAIN",
        "CamelCase",
        "aaaa",
        "don't",
        "I'LL",
        "'ſ",
        "ǅ",
        "x/",
        "_",
        "▁",
    ],
    *[
        "Привет",
        "日本語",
        "한국어",
        "\u1112\u1161\u11ab",
        "नमस्ते",
        "café",
        "a\u0307\u0323",
        "\u0301",
        "\u212b",
    ],
    *[
        "7",
        "2024",
        "1234567",
        "٣٤",
        "½",
        "Ⅷ",
        "Ⓐ",
        "🙂",
        "👩‍🔬",
        "...",
        "!?",
        "<",
        "|>",
        "<0x41>",
        "\0",
        "\x04",
    ],
    *[" "] * 12,
    *["  ", "    ", "\n", "\n\n", "\r\n", *"\t\v\f\x1c\x85\xa0\u180e\u2003\u200b\u2028\u3000\ufeff"],
]
# The libraries on both sides know different versions of Unicode, but all know this one.
ASSIGNED = [
    chr(c) for c in range(0x10000) if unicodedata.ucd_3_2_0.category(chr(c)) not in ("Cn", "Cs", "Co")
]


def random_texts(seed, count, extra=()):
    rng = random.Random(seed)
    pool = [*FRAGMENTS, *extra]

    def fragment():
        return (
            rng.choice(pool)
            if rng.random() < 0.9
            else rng.choice(ASSIGNED[: rng.choice([1500, 10000, None])])
        )

    return ["".join(fragment() for _ in range(rng.randrange(25))) for _ in range(count)]


PLAIN_TEXTS = random_texts(1, 400)
TEXTS = random_texts(2, 600, MARKERS + FLAGGED)
CORPUS = random_texts(3, 1500)


def train_sentencepiece(texts, **options):
    model = io.BytesIO()
    usual = {"model_type": "bpe", "normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        character_coverage=0.98,
        num_threads=1,
        minloglevel=2,
        **usual | {"byte_fallback": True} | options,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


class Quern:
    def __init__(self, build, model):
        self.build, self.model = build, model

    def run(self, requests=(), *arguments):
        command = [self.build / "tests/tokenizer_tool", self.model, *map(str, arguments)]
        lines = "".join(" ".join(map(str, request)) + "\n" for request in requests)
        return subprocess.run(command, input=lines, capture_output=True, text=True, timeout=300)

    def ask(self, requests):
        result = self.run(requests)
        assert result.returncode == 0, result.stderr
        return [line.split() for line in result.stdout.splitlines()]

    def encode(self, texts, add_special=False, literal=()):
        raw = [text if isinstance(text, bytes) else text.encode() for text in texts]
        answers = self.ask(["encode", int(add_special), "x" + text.hex(), *literal] for text in raw)
        return [list(map(int, answer)) for answer in answers]

    def stream(self, sequences, skip_control=False, strip=False):
        answers = self.ask(["decode", int(skip_control), int(strip), *ids] for ids in sequences)
        return [[bytes.fromhex(part[1:]).decode() for part in answer] for answer in answers]

    def describe(self):
        [answer] = self.ask([["describe"]])
        facts = dict(zip(["size", "bos", "eos", "unk", "pad"], map(int, answer[:5]), strict=True))
        return facts | {"template": bytes.fromhex(answer[5][1:]).decode(), "ends": list(map(int, answer[6:]))}

    def convert(self, path, rows, architecture="llama"):
        result = self.run((), path, rows, architecture)
        assert result.returncode == 0, result.stderr
        return Quern(self.build, path), result.stderr

    def encode_quoted(self, text):
        return self.encode([text], literal=[0, len(text.encode())])[0]

    def error(self, *arguments):
        result = self.run((), *arguments)
        assert result.returncode == 1, result.stderr
        return result.stderr


def assert_same(texts, actual, expected):
    for text, ours, theirs in zip(texts, actual, expected, strict=True):
        assert ours == theirs, ascii(text[:200])


def ids_of(tokenizer, texts, add_special=False):
    return [tokenizer.encode(text, add_special_tokens=add_special).ids for text in texts]


def reference_of(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def write_vocabulary(path, architecture, **keys):
    """A GGUF file with no tensors. Each key names a method of GGUFWriter, less its add_."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in keys.items():
        getattr(writer, "add_" + key)(value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path
