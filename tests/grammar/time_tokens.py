"""time_tokens.py TOKENIZER.json: prints the microseconds that a schema adds to each token of one reply."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from tokenizers import Tokenizer, decoders

TOOL = Path(__file__).resolve().parents[2] / "build/test/tests/constraint_tool"
PROSE = "The mill stood by the river for three hundred years, and ground the flour of five villages. " * 8
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 0, "maximum": 150}},
    "required": ["name", "age"],
}
PEOPLE = [{"name": f"Miller number {i}", "age": 3 * i} for i in range(20)]
CASES = {
    "array of objects": ({"type": "array", "items": PERSON}, PEOPLE),
    "the same with maxItems": ({"type": "array", "items": PERSON, "maxItems": 20}, PEOPLE),
    "any value": ({}, PEOPLE),
    "string": ({"type": "string"}, PROSE),
    "maxLength, filled": ({"type": "string", "maxLength": 80}, PROSE[:80]),
    "wide pattern": ({"type": "string", "pattern": "^[^<>]*$"}, PROSE),
    "wide pattern and maxLength, filled": ({"pattern": "^[^<>]*$", "maxLength": 80}, PROSE[:80]),
    "wide counted pattern": ({"pattern": "^[^<>]{1,80}$"}, PROSE[:80]),
}


def pieces_of(tokenizer):
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    if not isinstance(tokenizer.decoder, decoders.ByteLevel):
        return [token.replace("▁", " ").encode() for token in tokens]
    visible = [byte for byte in range(33, 256) if byte < 127 or (byte > 160 and byte != 173)]
    hidden = [byte for byte in range(256) if byte not in visible]
    byte_of = {chr(byte): byte for byte in visible} | {chr(256 + i): byte for i, byte in enumerate(hidden)}
    return [bytes(byte_of[each] for each in token if each in byte_of) for token in tokens]


def main():
    tokenizer = Tokenizer.from_file(sys.argv[1])
    lines = [f"token {piece.hex()}" for piece in pieces_of(tokenizer)]
    for schema, document in CASES.values():
        ids = tokenizer.encode(json.dumps(document), add_special_tokens=False).ids
        lines += [f"schema {json.dumps(schema).encode().hex()}", "time " + " ".join(map(str, ids))]
    answers = subprocess.check_output([TOOL], input="\n".join(lines), text=True).splitlines()
    for name, answer in zip(CASES, answers[1::2], strict=True):
        times = [int(each) for each in answer.split()]
        print(f"{name}: median {statistics.median(times):.0f}, mean {statistics.mean(times):.0f}")


if __name__ == "__main__":
    main()
