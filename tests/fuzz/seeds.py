"""Writes each fuzzer's first inputs to FOLDER/NAME, and words for it to try to FOLDER/NAME.dict."""

import json
import math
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
        suppress_tokens=("i", [10, 99]),
        add_space_prefix=("?", False),
        add_eos_token=("?", True),
    )
    yield gguf(llama | details | {"tokenizer.chat_template": ("s", TURNS)})
    yield gguf(llama | details | vocabulary(model=("s", "gemma4"), merges=("s", ["t h", "▁ th"])))
    roles = vocabulary(unknown_token_id=("I", 0), cls_token_id=("I", 1), seperator_token_id=("I", 2))
    yield gguf(llama | roles | vocabulary(model=("s", "bert")))
    for name in ["default", "smollm", "llama3", "tekken", "qwen2", "qwen35", "gpt-4o"]:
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
    generation = {"eos_token_id": [1, 2], "bos_token_id": 0, "suppress_tokens": [3, 99]}
    yield SEPARATOR.join([plain, compact(config)])
    yield SEPARATOR.join([plain, b"", compact(roles), compact(generation), TURNS.encode()])
    gemma4 = {"model_type": "gemma4_unified", "text_config": {"bos_token_id": 1}}
    yield SEPARATOR.join([plain, *[b""] * 7, compact(gemma4)])

    words = ["[UNK]", "[CLS]", "[SEP]", "the", "a", "##a", ","]
    model = step("WordPiece", vocab={word: i for i, word in enumerate(words)}, unk_token="[UNK]")
    model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    stages = {"normalizer": step("BertNormalizer"), "pre_tokenizer": step("BertPreTokenizer")}
    stages["post_processor"] = step("BertProcessing", cls=["[CLS]", 1], sep=["[SEP]", 2])
    yield compact({"model": model, **stages})
    yield SEPARATOR.join([b""] * 6 + ["\n".join(words).encode(), compact({"cat": 7})])

    def field(number, value):  # of a protocol buffer
        if isinstance(value, int):
            return bytes([number << 3, value])
        return bytes([number << 3 | 2, len(value)]) + value

    pieces = {"<unk>": 2, "<s>": 3, "</s>": 3, "▁": 1, "a": 1, "aa": 1, "▁▁": 4}
    proto = b"".join(field(1, field(1, text.encode()) + field(3, kind)) for text, kind in pieces.items())
    yield SEPARATOR.join([b""] * 5 + [proto + field(2, field(3, 2)) + field(3, field(4, 0))])


def template_seeds():
    for path in sorted((ROOT / "tests/chat/templates").glob("*.jinja")):
        yield path.read_bytes()
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    messages = [{"role": "user", "content": parts}, {"role": "tool", "content": {"a": 1}}]
    each_part = (
        b"{% for m in messages %}{% for p in m.content %}{{ p.text or m.content }}{% endfor %}{% endfor %}"
    )
    yield each_part + SEPARATOR + compact(messages)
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


def schema_seeds():
    for line in (ROOT / "tests/grammar/schemas.txt").read_text(encoding="utf-8").splitlines()[1:]:
        schema = compact(json.loads(line.split(" → ")[0]))
        yield from (schema, schema + SEPARATOR + bytes(range(8)))


def whisper_bin_seeds():
    def words(*values):
        return struct.pack(f"<{len(values)}I", *values)

    def zeros(count):
        return SEPARATOR + words(count)

    def tensor(name, *shape):
        size = 2 * math.prod(shape)
        return (
            words(len(shape), len(name), 1, *shape)
            + name.encode()
            + (zeros(size) if size > 99 else bytes(size))
        )

    def layer(name, *shape):
        return tensor(f"{name}.weight", *shape) + tensor(f"{name}.bias", shape[-1])

    start = b"lmgg" + words(51864, 100, 2, 1, 1, 16, 2, 1, 1, 2, 1009, 2, 201) + zeros(2 * 201 * 4)
    start += words(50256, 1) + b" " + words(2) + b" (" + zeros(4 * 50254)
    yield start + words(2, 1, 7, 32, 1) + b"q" + bytes(24)
    whole = start + layer("encoder.conv1", 3, 2, 2) + layer("encoder.conv2", 3, 2, 2)
    whole += tensor("encoder.positional_embedding", 2, 100) + tensor("decoder.positional_embedding", 2, 16)
    whole += (
        tensor("decoder.token_embedding.weight", 2, 51864)
        + layer("encoder.ln_post", 2)
        + layer("decoder.ln", 2)
    )
    attention, mlp = ["query", "key", "value", "out"], ["0", "2"]
    for side, extra in ("encoder", {}), ("decoder", {"cross_attn": attention}):
        for name, parts in ({"attn": attention, "mlp": mlp} | extra).items():
            whole += layer(f"{side}.blocks.0.{name}_ln", 2)
            whole += b"".join(layer(f"{side}.blocks.0.{name}.{part}", 2, 2) for part in parts)
    yield whole


def audio_seeds():
    def chunk(name, body, order="<"):
        return name + struct.pack(order + "I", len(body)) + body

    def wav(tag, channels, bits, magic=b"RIFF", before=b"", after=b""):
        frame = channels * bits // 8
        layout = struct.pack("<HHIIHH", tag, channels, 8000, 8000 * frame, frame, bits)
        return chunk(magic, b"WAVE" + before + chunk(b"fmt ", layout) + chunk(b"data", sound) + after)

    def ogg_page(flags, position, number, packets):
        page = b"OggS\0" + struct.pack("<BQIIIB", flags, position, 7, number, 0, len(packets))
        page += bytes(map(len, packets)) + b"".join(packets)
        checksum = 0
        for byte in page:
            checksum ^= byte << 24
            for _ in range(8):
                checksum = checksum << 1 ^ (checksum >> 31) * 0x104C11DB7
        return page[:22] + packed("I", checksum) + page[26:]

    sound = bytes(range(48))
    files = [wav(1, 1, 16), wav(1, 2, 24), wav(3, 1, 32), wav(7, 1, 8, after=chunk(b"LIST", bytes(600)))]
    files += [
        wav(1, 1, 16, b"RF64", chunk(b"ds64", struct.pack("<QQQI", 120, 48, 24, 0))),
        wav(1, 1, 8) + 20 * sound,
    ]
    common = struct.pack(">HIH", 1, 24, 16) + b"\x40\x0b\xfa" + bytes(7)
    files += [
        chunk(b"FORM", b"AIFF" + chunk(b"COMM", common, ">") + chunk(b"SSND", bytes(8) + sound, ">"), ">")
    ]
    files += [b".snd" + struct.pack(">5I", 24, 48, 3, 8000, 1) + sound]
    description = struct.pack(">Qd4s5I", 32, 8000, b"lpcm", 0, 2, 1, 1, 16)
    files += [b"caff\0\1\0\0desc" + description + b"data" + struct.pack(">QI", 52, 0) + sound]
    fields = "channel_count -i 1\nsample_count -i 24\nsample_rate -i 8000\nsample_n_bytes -i 2\n"
    files += [f"NIST_1A\n   1024\n{fields}sample_byte_format -s2 01\nend_head\n".ljust(1024).encode() + sound]
    files += [b"fLaC\x80\0\0\x22" + struct.pack(">HH6xQ16x", 16, 16, 8000 << 44 | 15 << 36 | 16)]
    files += [b"ID3\3\0\0\0\0\0\2ab" + 8 * (b"\xff\xe3\x18\xc0" + bytes(68))]
    opus = ogg_page(2, 0, 0, [b"OpusHead" + struct.pack("<BBHIhB", 1, 1, 0, 8000, 0, 0)])
    opus += ogg_page(0, 0, 1, [b"OpusTags" + bytes(8)])
    files += [opus + ogg_page(0, 960, 2, [b"\x08" + sound]) + ogg_page(4, 1920, 3, [b"\x08" + sound])]
    for file in files:
        yield from (file, file + b"\0")  # an odd length comes through a pipe


def exif_seeds():
    for mark, order in (b"II", "<"), (b"MM", ">"):
        for kind, value in (3, "H2x"), (4, "I"):
            exif = mark + struct.pack(order + "HIH12xHHI" + value, 42, 8, 2, 0x112, kind, 1, 6)
            yield b"\xff\xd8\xff\xe0\0\2\xff\xe1" + struct.pack(">H", len(exif) + 8) + b"Exif\0\0" + exif
            yield b"\x89PNG\r\n\x1a\n" + struct.pack(">I4s4xI4s", 0, b"IHDR", len(exif), b"eXIf") + exif


def words_in(*patterns):
    sources = [path.read_text(encoding="utf-8") for p in patterns for path in (ROOT / "src").glob(p)]
    return sorted({word for source in sources for word in re.findall(r'"([\w.-]+)"', source, re.ASCII)})


NUMBERS = ["-1", "0.5", "1e308", str(2**31), str(2**32), str(2**63 - 1), str(2**63), str(2**64 - 1)]
FUZZERS = {
    "gguf": (gguf_seeds, words_in("formats/gguf*", "text/*gguf*")),
    "safetensors": (safetensors_seeds, [*words_in("formats/safetensors.cpp", "formats/json*"), *NUMBERS]),
    "tokenizer": (tokenizer_seeds, [*words_in("text/*folder.cpp"), "null", "true", "false", *NUMBERS]),
    "template": (template_seeds, [*words_in("jinja/*.cpp", "chat/*.cpp"), "{{", "}}", "{%", "%}", *NUMBERS]),
    "schema": (schema_seeds, [*words_in("grammar/rules.cpp", "grammar/pattern.cpp"), "$ref", *NUMBERS]),
    "whisper_bin": (whisper_bin_seeds, words_in("import/whisper_bin.cpp")),
    "audio": (audio_seeds, words_in("audio/*.cpp")),
    "exif": (exif_seeds, words_in("image/orientation.cpp")),
}

if __name__ == "__main__":
    for name, (seeds, words) in FUZZERS.items():
        folder = Path(sys.argv[1]) / name
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / str(number)).write_bytes(seed)
        folder.with_suffix(".dict").write_text("".join(f'"{word}"\n' for word in words))
