"""Writes each fuzzer's first inputs to FOLDER/NAME, and words for it to try to FOLDER/NAME.dict."""

import json
import re
import struct
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SEPARATOR = b"\n====\n"  # between the files of one input

VALUE_TYPES = {
    "B": 0,
    "b": 1,
    "H": 2,
    "h": 3,
    "I": 4,
    "i": 5,
    "f": 6,
    "?": 7,
    "s": 8,
    "Q": 10,
    "q": 11,
    "d": 12,
}
ARRAY = 9
# GGUF's type number, and the values and bytes of a block. quern lacks the last.
BLOCKS = [(0, 1, 4), (1, 1, 2), (30, 1, 2), (8, 32, 34), (2, 32, 18), (3, 32, 20), (6, 32, 22), (7, 32, 24)]
BLOCKS += [(20, 32, 18), (12, 256, 144), (13, 256, 176), (14, 256, 210), (26, 1, 4)]
TURNS = "{% for m in messages %}<|im_end|>[INST]{{ m.content }}{% endfor %}"


def packed(code, value):
    if code == "s":
        return packed("Q", len(value.encode())) + value.encode()
    return struct.pack("<" + code, value)


def gguf(metadata, blocks=(), alignment=32):
    header = b"GGUF" + struct.pack("<IQQ", 3, len(blocks), len(metadata))
    for key, (code, value) in metadata.items():
        header += packed("s", key)
        if isinstance(value, list):
            header += struct.pack("<IIQ", ARRAY, VALUE_TYPES[code], len(value))
            header += b"".join(packed(code, item) for item in value)
        else:
            header += packed("I", VALUE_TYPES[code]) + packed(code, value)
    data = b""
    for kind, values, size in blocks:
        data += bytes(-len(data) % alignment)
        header += packed("s", f"t{kind}") + struct.pack("<IQQIQ", 2, values, 1, kind, len(data))
        data += bytes(range(size))
    return header + bytes(-len(header) % alignment) + data


def gguf_seeds():
    def vocabulary(**keys):
        return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}

    yield gguf({code: (code, "text" if code == "s" else 1) for code in VALUE_TYPES})
    yield gguf({code: (code, ["", "é"] if code == "s" else [0, 1]) for code in VALUE_TYPES})
    yield gguf({"general.alignment": ("I", 8)}, BLOCKS[:3], 8)
    for block in BLOCKS:
        yield gguf({}, [block])
    split = {"split.count": ("H", 2), "split.tensors.count": ("i", 2)}
    yield SEPARATOR.join(gguf(split | {"split.no": ("H", i)}, [BLOCKS[i]]) for i in range(2))

    pieces = ["<unk>", "<s>", "</s>", "<0x0A>", "▁", "t", "h", "a", "aa", "th", "▁th", "[INST]", "<|im_end|>"]
    llama = vocabulary(model=("s", "llama"), tokens=("s", pieces))
    yield gguf(llama)
    details = vocabulary(
        scores=("f", [-i for i in range(len(pieces))]),
        token_type=("i", [2, 3, 3, 6, 1, 1, 1, 1, 1, 1, 5, 4, 4]),
        bos_token_id=("I", 1),
        eos_token_ids=("i", [2, 12]),
        add_space_prefix=("?", False),
        add_eos_token=("?", True),
    )
    yield gguf(llama | details | {"tokenizer.chat_template": ("s", TURNS)})
    for name in ["default", "smollm", "llama3", "tekken", "qwen2"]:
        yield gguf(
            vocabulary(
                model=("s", "gpt2"),
                pre=("s", name),
                tokens=("s", ["Ġ", "h", "a", "aa", "Ġh", "aaaa", "<|endoftext|>"]),
                merges=("s", ["a a", "Ġ h", "aa aa"]),
                eos_token_id=("I", 6),
            )
        )


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def safetensors_seeds():
    def tensor(dtype, shape, begin, end):
        return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}

    def file(**header):
        return compact(header) + b"\n" + bytes(range(32, 56))

    first = file(a=tensor("F32", [2, 2], 0, 16), b=tensor("F16", [], 16, 18), __metadata__={"format": "pt"})
    second = file(c=tensor("BF16", [3], 0, 6), d=tensor("I64", [1], 6, 14), e=tensor("F32", [0, 5], 14, 14))
    yield from (first, second)
    yield packed("Q", first.index(b"\n")) + first
    index = {"metadata": {"total_size": float("nan")}, "weight_map": {"a": "1", "b": "2", "c": "2"}}
    yield SEPARATOR.join([compact(index), first, second])


def tokenizer_seeds():
    def step(kind, **options):
        return {"type": kind, **options}

    def tokenizer(tokens, merges, options, **stages):
        model = step("BPE", vocab={token: i for i, token in enumerate(tokens)}, merges=merges, **options)
        return compact({"model": model, **stages})

    def byte_level(**stages):
        return tokenizer(["Ġ", "h", "a", "aa", "Ġh"], ["a a", "Ġ h"], {}, **stages)

    def sentencepiece(**stages):
        options = {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
        return tokenizer(["<unk>", "<s>", "<0x0A>", "▁", "a", "▁a"], [["▁", "a"]], options, **stages)

    plain = byte_level(pre_tokenizer=step("ByteLevel", add_prefix_space=False), decoder=step("ByteLevel"))
    yield plain
    for pattern in [{"Regex": r"(?i:'s|'t)|[^\r\n\p{L}]?\p{L}+|\p{N}{1,3}|\s+(?!\S)|\s+"}, {"String": "a."}]:
        steps = [step("Digits", individual_digits=True), step("Split", pattern=pattern, behavior="Isolated")]
        steps += [step("ByteLevel", use_regex=False)]
        yield byte_level(normalizer=step("NFC"), pre_tokenizer=step("Sequence", pretokenizers=steps))
    steps = [step("Prepend", prepend="▁"), step("Replace", pattern={"String": " "}, content="▁")]
    single = [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]
    yield sentencepiece(
        normalizer=step("Sequence", normalizers=steps),
        post_processor=step("TemplateProcessing", single=single, special_tokens={"<s>": {"ids": [1]}}),
    )
    # Only one with a token for every byte can be converted.
    tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁a", "aa"]
    normalizer = step("Sequence", normalizers=steps)
    yield tokenizer(tokens, ["▁ a", "a a"], {"byte_fallback": True}, normalizer=normalizer)
    added = [{"id": 6, "content": "hat", "single_word": True, "lstrip": True, "normalized": True}]
    added += [{"id": 8, "content": "<|im_end|>", "special": True, "rstrip": True}]
    metaspace = step("Metaspace", replacement="▁", prepend_scheme="first", split=True)
    yield sentencepiece(pre_tokenizer=metaspace, added_tokens=added)

    named = [{"name": "default", "template": TURNS}, {"name": "tool_use", "template": "x"}]
    config = {
        "added_tokens_decoder": {"5": {"content": "[INST]"}},
        "bos_token": "<s>",
        "chat_template": named,
    }
    roles = {"eos_token": {"content": "aa", "lstrip": True}, "additional_special_tokens": ["cat", "h"]}
    generation = {"eos_token_id": [1, 2], "bos_token_id": 0}
    yield SEPARATOR.join([plain, compact(config)])
    yield SEPARATOR.join([plain, b"", compact(roles), compact(generation), TURNS.encode()])


def template_seeds():
    for path in sorted((ROOT / "tests/chat/templates").glob("*.jinja")):
        yield path.read_bytes()
    # The variables that the snippets use.
    request = {"messages": [{"role": "user", "content": "é"}], "text": "añ日😀z", "huge": [2**63 - 1, 2**64]}
    request |= {
        "tree": {"list": [2.5, None], "inner": {"z": 1}},
        "people": [{"name": "b", "age": 3, "pet": {}}],
    }
    for line in (ROOT / "tests/jinja/snippets.txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            needs_request = re.search(r"\b(text|huge|tree|people)\b", line)
            yield line.replace("↵", "\n").encode() + (SEPARATOR + compact(request) if needs_request else b"")
    # Each name that the sources know, as a filter, a test, a method and a function.
    for name in words_in(
        "jinja/filters.cpp", "jinja/predicates.cpp", "jinja/methods.cpp", "jinja/globals.cpp"
    ):
        uses = [f"'a é' | {name}", f"[2, 1] | {name}(1)", f"3 is {name}", f"'a é'.{name}('a')", f"{name}(2)"]
        yield from (f"{{{{ {use} }}}}".encode() for use in uses)


def words_in(*patterns):
    sources = [path.read_text(encoding="utf-8") for p in patterns for path in (ROOT / "src").glob(p)]
    return sorted({word for source in sources for word in re.findall(r'"([\w.-]+)"', source, re.ASCII)})


NUMBERS = ["-1", "0.5", "1e308", str(2**31), str(2**32), str(2**63 - 1), str(2**63), str(2**64 - 1)]
FUZZERS = {
    "gguf": (gguf_seeds, words_in("formats/gguf*", "text/*gguf*")),
    "safetensors": (safetensors_seeds, [*words_in("formats/safetensors.cpp", "formats/json*"), *NUMBERS]),
    "tokenizer": (tokenizer_seeds, [*words_in("text/*folder.cpp"), "null", "true", "false", *NUMBERS]),
    "template": (template_seeds, [*words_in("jinja/*.cpp", "chat/*.cpp"), "{{", "}}", "{%", "%}", *NUMBERS]),
}

if __name__ == "__main__":
    for name, (seeds, words) in FUZZERS.items():
        folder = Path(sys.argv[1]) / name
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / str(number)).write_bytes(seed)
        folder.with_suffix(".dict").write_text("".join(f'"{word}"\n' for word in words))
