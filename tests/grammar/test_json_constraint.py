"""JsonConstraint against the jsonschema package: it writes only valid documents, and can write those."""

import itertools
import json
import math
import random
import re
import resource
import subprocess
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path

import pytest
from jsonschema import Draft4Validator, Draft202012Validator, FormatChecker

INVALID_ARGUMENT, UNSUPPORTED = "1", "4"

PHRASES = ['":', '": "', '","', '"}', '"]', '"},{"', '{"', '["', "[[", "]]", "}}", "},", "],[", '",\n', '":[']
PHRASES += ["\n  ", "    ", " {", ' "', "true", "null,", "false}", "00", "12", "999", "0.", ".5", "e-", "1,"]
PHRASES += [
    "\\n",
    '\\"',
    "\\u00",
    "\\ud83d",
    "\\ude00",
    "\\ud83d\\ude",
    "ab",
    "abab",
    "name",
    "kind",
    "-02-29",
]
PHRASES += ["é", "éé", "日本", "😀", 'é"', 'ab",', "a b c d e", "\u2028", "@a.bc"]
HALVES = [b"\xa9\xc3", b"a\xf0\x9f", b"\x98\x80", b'\x80"', b'"\xe6', b"\xed\xa0", b"\xc0\x80", b"\xf4\x90"]
# The last two are a control token, and one that has another's bytes.
PIECES = [bytes([byte]) for byte in range(256)] + [each.encode() for each in PHRASES] + HALVES + [b"", b"ab"]
STARTING = [[(i, each) for i, each in enumerate(PIECES) if each[:1] == bytes([byte])] for byte in range(256)]

FORMATS = FormatChecker(["date", "uuid", "email", "ipv4"])
FORMATS.checks("time", ValueError)(lambda text: time.fromisoformat(text).tzinfo is not None)
FORMATS.checks("date-time", ValueError)(lambda text: datetime.fromisoformat(text).tzinfo is not None)


def validator(schema):
    return Draft202012Validator(schema, format_checker=FORMATS)


def read(text):
    """The command that feeds it, cut into tokens at random."""
    rng, data, at, ids = random.Random(text), text.encode(), 0, []
    while at < len(data):
        token, piece = rng.choice([each for each in STARTING[data[at]] if data.startswith(each[1], at)])
        ids.append(str(token))
        at += len(piece)
    return "read " + " ".join(ids)


def walks(count, audits=1):
    return [f"{'audit' if seed < audits else 'walk'} {seed}" for seed in range(count)]


@pytest.fixture
def run(build):
    """Takes pairs of a schema and its commands; gives pairs of the verdict on it and their answers."""

    def small_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))

    def run_jobs(jobs):
        lines = [f"token {piece.hex()}" for piece in PIECES]
        for schema, commands in jobs:
            text = schema if isinstance(schema, str) else json.dumps(schema)
            lines += [f"schema {text.encode().hex()}", *commands]
        tool = build / "tests/constraint_tool"
        output = subprocess.check_output([tool], input="\n".join(lines), text=True, preexec_fn=small_stack)
        answers = iter(output.splitlines())
        return [(next(answers), [next(answers) for _ in commands]) for _, commands in jobs]

    return run_jobs


def count_valid_walks(schema, answers, oracle=validator):
    check, finished = oracle(schema), 0
    for answer in answers:
        verdict, digits = answer.split(" ")
        text = bytes.fromhex(digits)
        assert verdict in ("finished", "unfinished"), (verdict, schema, text)
        if verdict == "finished":
            document = json.loads(text.decode())
            json.dumps(
                document, ensure_ascii=False, allow_nan=False
            ).encode()  # no infinity or lone surrogate
            assert check.is_valid(document), (schema, text)
            finished += 1
    return finished


def check_exactly(run, cases, walk_count, oracle=validator):
    """Each case is a schema and texts, of which it must take just the valid. Returns the verdicts."""
    commands = {text: read(text) for text in {text for _, texts in cases for text in texts}}
    jobs = [
        (schema, [commands[text] for text in texts] + walks(walk_count, audits=number % 8 == 0))
        for number, (schema, texts) in enumerate(cases)
    ]
    verdicts, valid, finished = [], 0, 0
    for (schema, texts), (verdict, answers) in zip(cases, run(jobs), strict=True):
        verdicts.append(verdict)
        if verdict.startswith(UNSUPPORTED):
            continue
        check = oracle(schema)
        for text, answer in zip(texts, answers, strict=False):
            is_valid = check.is_valid(json.loads(text))
            assert answer.endswith("_end") == is_valid, (schema, text, verdict, answer)
            valid += is_valid
        if verdict == "ok":
            finished += count_valid_walks(schema, answers[len(texts) :], oracle)
    assert valid >= len(cases) and finished >= len(cases) * walk_count / 3, "too few cases to prove much"
    return verdicts


def examples():
    for line in Path(__file__).with_name("schemas.txt").read_text(encoding="utf-8").splitlines()[1:]:
        schema, *documents = map(json.loads, line.split(" → "))
        yield schema, documents


def test_random_walks_are_valid(run):
    jobs = [(schema, walks(25, audits=2)) for schema, _ in examples()]
    for (schema, _), (verdict, answers) in zip(jobs, run(jobs), strict=True):
        assert verdict == "ok", schema
        assert count_valid_walks(schema, answers) >= 10, schema


def test_valid_documents_are_taken_in_each_usual_layout(run):
    layouts = [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"indent": 4}, {"indent": "\t"}]
    cases = [(schema, document) for schema, documents in examples() for document in documents]
    jobs = [(schema, [read(" " + json.dumps(each, **way)) for way in layouts]) for schema, each in cases]
    for (schema, document), (_, answers) in zip(cases, run(jobs), strict=True):
        validator(schema).validate(document)
        ends = {"may_end", "must_end"} if type(document) in (int, float) else {"must_end"}
        assert set(answers) <= ends, (schema, document, answers)


def test_random_combinations(run):
    rng = random.Random(1)
    scalars = [None, True, False, 0, 1, 2, -3, 0.5, "", "a", "ab", "é😀a"]
    kinds = ["null", "boolean", "integer", "number", "string", "array", "object"]

    def value(depth):
        match rng.randrange(3) if depth else 0:
            case 0:
                return rng.choice(scalars)
            case 1:
                return [value(depth - 1) for _ in range(rng.randrange(3))]
        return {name: value(depth - 1) for name in "aéz" if rng.random() < 0.5}

    # Objects all list the same names and say what others may be, so that every valid document can be written.
    def schema(depth, is_inside=False):
        def inner():
            return schema(depth - 1, True)

        def branches():
            return [schema(depth - 1, is_inside) for _ in range(rng.randint(1, 3))]

        parts = [
            lambda: {"type": rng.choice(kinds)},
            lambda: {"type": rng.sample(kinds, 3)},
            lambda: {"enum": [value(1) for _ in range(4)]},
            lambda: {rng.choice(["minimum", "maximum", "exclusiveMinimum"]): rng.choice([0, 0.5, 1])},
            lambda: {rng.choice(["minLength", "maxLength", "minItems", "maxItems"]): rng.randrange(3)},
            lambda: {"$ref": "#"} if is_inside else {},
        ]
        if depth:
            parts += 2 * [
                lambda: {"prefixItems": [inner() for _ in range(rng.randint(1, 2))], "items": inner()},
                lambda: {
                    "properties": {"a": inner(), "é": inner()},
                    "required": rng.sample("aé", rng.randrange(3)),
                    "additionalProperties": inner(),
                },
                lambda: {rng.choice(["anyOf", "allOf", "oneOf"]): branches()},
                lambda: (
                    {"oneOf": [each | {"type": rng.choice(kinds[2:])} for each in branches() if each]}
                    | {"type": kinds}
                ),
            ]
        result = {key: each for part in rng.sample(parts, 2) for key, each in part().items() if each != []}
        return False if is_inside and rng.random() < 0.1 else result

    documents = sorted({json.dumps(value(2)) for _ in range(300)})
    cases = [(schema(2), [*map(json.dumps, scalars), *rng.sample(documents, 15)]) for _ in range(150)]
    refusals = [each for each in check_exactly(run, cases, 6) if each.startswith(UNSUPPORTED)]
    assert len(refusals) < len(cases) / 2 and all("oneOf" in each for each in refusals)


def test_random_bounds(run):
    rng = random.Random(2)
    sizes = [0, 1, 9, 10, 99, 100, 101, 255, 0.1, 0.25, 0.001, 1.5, 19.99, 1 / 3, 2**31, 10**15 + 1]

    def case():
        kind = rng.choice(["integer", "number"])
        low, high = sorted(rng.choice(sizes) * rng.choice([1, 1, -1]) for _ in range(2))
        bounds = [
            (rng.choice(["minimum", "exclusiveMinimum"]), low),
            (rng.choice(["maximum", "exclusiveMaximum"]), high),
        ]
        near = [round(each) + step for each in (low, high, low * 10, high / 10) for step in (-1, 0, 1)]
        if kind == "number":
            near += [low, high, (low + high) / 2]
            near += [
                math.nextafter(each, way) for each in (low, high) if each for way in (-math.inf, math.inf)
            ]
        texts = [format(Decimal(repr(each + 0)), "f") for each in near]
        return {"type": kind, **dict(rng.sample(bounds, rng.choice([1, 2, 2])))}, texts

    verdicts = check_exactly(run, [case() for _ in range(150)], 8)
    assert not any(each.startswith(UNSUPPORTED) for each in verdicts)


def test_random_patterns_with_lengths(run):
    rng = random.Random(3)

    def pattern(depth):
        def term():
            atom = rng.choice(["a", "b", "é", ".", "[ab]", "[^a]", "[b-😀]"])
            if depth and rng.random() < 0.3:
                atom = f"(?:{pattern(depth - 1)}|{pattern(depth - 1)})"
            return atom + rng.choice(["", "", "", "*", "+", "?", "{2}", "{1,2}", "{2,}", "*?"])

        return "".join(term() for _ in range(rng.randint(0, 2)))

    def case():
        start = rng.choice(["", "^", "^", "^(?!a)", "^(?=[^b]*b)", "^b|"])
        schema = {"type": "string", "pattern": start + pattern(1) + rng.choice(["", "$", "$"])}
        lengths = [("minLength", rng.randrange(4)), ("maxLength", rng.randint(2, 5))]
        texts = ["".join(rng.choices("aabé😀", k=rng.randrange(6))) for _ in range(16)]
        texts = [json.dumps(each, ensure_ascii=rng.random() < 0.5) for each in texts]
        return schema | dict(rng.sample(lengths, rng.randrange(3))), texts

    verdicts = check_exactly(run, [case() for _ in range(120)], 5)
    assert not any(each.startswith(UNSUPPORTED) for each in verdicts)


def test_classes_and_escapes_in_patterns(run):
    atoms = [r"\d", r"\D", r"\w", r"\W", r"[^\W\d]", r"[\t-\r\b]", r"[a\-z]", "[+-]", r"\.", r"\0", "{", "]"]
    texts = [json.dumps(chr(code)) for code in [*range(0x80), 0xE9, 0x663]]
    cases = [({"type": "string", "maxLength": 1, "pattern": atom}, texts) for atom in atoms]

    def in_ascii(schema):  # as ECMA-262 reads \d and \w
        return validator(schema | {"pattern": "(?a)" + schema["pattern"]})

    assert set(check_exactly(run, cases, 3, in_ascii)) == {"ok"}


def test_dates_and_addresses(run):
    years = ["0000", "0400", "1900", "2000", "2023", "2024"]
    dates = [f'"{year}-02-{day}"' for year in years for day in (28, 29, 30)]
    dates += [f'"2025-{month:02}-{day:02}"' for month in range(14) for day in (0, 1, 30, 31, 32)]
    addresses = [f'"1.2.3.{last}"' for last in [*range(0, 300, 5), 256, "01", "4.5", ""]]
    cases = [({"type": "string", "format": "date"}, dates), ({"type": "string", "format": "ipv4"}, addresses)]
    assert set(check_exactly(run, cases, 30)) == {"ok"}


def test_the_keywords_of_older_drafts(run):
    cases = [
        ({"type": "integer", "minimum": 1, "exclusiveMinimum": True, "maximum": 3}, ["1", "2", "3"]),
        (
            {"items": [{"type": "null"}], "additionalItems": {"type": "string"}},
            ['[null,""]', "[null,1]", "[1]"],
        ),
    ]
    assert set(check_exactly(run, cases, 10, Draft4Validator)) == {"ok"}


def test_what_is_valid_but_never_written(run):
    answers = {
        '    {"a"  :  1,\r\n        "b":2\n}': "must_end",
        "     {}": "refused",
        "{} ": "refused",
        "1 ": "refused",
        "{   }": "refused",
        "{\n\n}": "refused",
        "{\n" + " " * 9 + "}": "refused",
        '{"b":1,"a":1}': "refused",
        '{"c":1}': "refused",
        '"\\ud83d"': "refused",
        '"\\ude00"': "refused",
        "9" * 20 + "." + "9" * 20: "may_end",
        "9" * 21: "refused",
        "0." + "9" * 21: "refused",
        "1e307": "must_end",
        "1e308": "refused",
        "[" * 64 + "]" * 64: "must_end",
        "[" * 65: "refused",
    }
    [(_, got)] = run([({"properties": {"a": {}, "b": {}}}, [read(text) for text in answers])])
    assert dict(zip(answers, got, strict=True)) == answers


def test_ambiguity_at_every_level_does_not_multiply(run):
    def pair(last):
        return {"type": "array", "prefixItems": [{"$ref": "#"}, {"const": last}], "minItems": 2}

    schema = {"anyOf": [*map(pair, range(10)), {"type": "null"}]}
    text = "[" * 64 + "null" + "".join(f",{level % 10}]" for level in range(64))
    assert run([(schema, [read(text), read("[" * 65)])]) == [("ok", ["must_end", "refused"])]


def check_errors(run, code, cases):
    for (schema, words), (verdict, _) in zip(cases, run([(each, []) for each, _ in cases]), strict=True):
        assert verdict.startswith(code) and re.search(words, verdict), (str(schema)[:200], verdict)


def inside(schema):
    return {"type": "object", "properties": {"a/b": schema}, "required": ["a/b"]}


def test_what_cannot_be_guaranteed_is_named(run):
    keywords = {"not": {"type": "null"}, "if": {}, "contains": {}, "uniqueItems": True, "multipleOf": 2}
    keywords |= {"minProperties": 1, "maxProperties": 1, "patternProperties": {"a": {}}, "$dynamicRef": "#a"}
    keywords |= {"dependentRequired": {}, "dependentSchemas": {}, "dependencies": {}}
    keywords |= {"unevaluatedItems": False, "unevaluatedProperties": False}
    pairs = [*keywords.items(), ("$ref", "other.json#/a"), ("$ref", "#anchor")]
    pairs += [
        ("pattern", each) for each in [r"(a)\1", r"\bx", r"\p{L}", "a(?=b)", "(?<!a)b", "(?i)a", "^(?=a)a|b"]
    ]
    overlapping = [
        [{"type": "integer"}, {"type": "number"}],
        [{"const": 1}, {"const": 1.0}],
        [{"type": "string", "format": "date"}, {"type": "string", "format": "uuid"}],
        [{"type": "object", "properties": {"k": {"const": k}}} for k in "ab"],
    ]
    pairs += [("oneOf", each) for each in overlapping]
    cases = [(inside({key: value}), re.escape(f"at #/properties/a~1b/{key}:")) for key, value in pairs]
    cases += [
        (inside({"$id": "inner", "items": {"$ref": "#"}}), r"a~1b/items/\$ref: an inner \$id"),
        (inside({"type": "integer", "minimum": 1e30}), "a~1b: its numbers are too large"),
    ]
    check_errors(run, UNSUPPORTED, cases)


def test_malformed_and_unsatisfiable_schemas_are_named(run):
    pairs = [("type", "text"), ("minimum", "1"), ("maxLength", -1), ("minItems", 1.5), ("required", True)]
    pairs += [("properties", []), ("items", 3), ("anyOf", []), ("enum", 1), ("$ref", "#/$defs/none")]
    pairs += [("pattern", each) for each in ["(", ")", "[a", "[b-a]", "*", "a{2,1}", "a**", "\\", r"\u12", 1]]
    cases = [
        (inside({key: value}), re.escape(f"malformed at #/properties/a~1b/{key}:")) for key, value in pairs
    ]
    empty = [
        False,
        {"enum": []},
        {"type": "string", "const": 1},
        {"type": "integer", "minimum": 0.2, "maximum": 0.8},
        {"type": "number", "exclusiveMinimum": 1, "maximum": 1},
        {"type": "string", "pattern": "^(aa)*$", "minLength": 3, "maxLength": 3},
        {"type": "array", "minItems": 2, "maxItems": 1},
    ]
    cases += [(inside(each), "nothing satisfies the schema at #/properties/a~1b:") for each in empty]
    cases += [
        (inside({"$ref": "#"}), "a~1b: it must contain itself"),
        ({"$ref": "#"}, "leads back"),
        ({"anyOf": [{"type": "null"}, {"allOf": [{"$ref": "#"}]}]}, "leads back"),
        ('{"items": {"type": "null", "type": "array"}}', "#/items/type: the key comes twice"),
        ('{"type": ', "not valid JSON"),
        ("[]", "malformed at #:"),
    ]
    check_errors(run, INVALID_ARGUMENT, cases)


def chain(count, link):
    links = {str(i): link({"$ref": f"#/$defs/{i + 1}"}) for i in range(count)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(count): {"type": "null"}}}


def test_schemas_past_a_limit_are_refused(run):
    cases = [
        ({"description": "a" * 2**20}, "1,048,576 bytes"),
        ("[" * 100_000, "128 levels of JSON"),
        (chain(2000, lambda link: link), "128 references"),
        (chain(65, inside), "64 levels in a reply"),
        (chain(40, lambda link: {"anyOf": [link, link]}), "5,000 alternatives"),
        ({"anyOf": [{"items": {"pattern": f"^{i}"}} for i in range(65)]}, "64 different patterns"),
        ({"pattern": "(" * 10_000}, "32 groups"),
        ({"pattern": "a.{40}$"}, "#/pattern: .* steps"),
        ({"pattern": "(((){9999}){9999}){9999}"}, "#/pattern: .* steps"),
        ({"minLength": 10**7}, "#/minLength: .* 1,000,000"),
    ]
    check_errors(run, UNSUPPORTED, cases)


def test_large_schemas_within_the_limits(run):
    names = ["".join(each) for each in itertools.product("abcdefgh", repeat=4)]
    tagged = [inside({"const": name}) for name in names[:200]]
    jobs = [
        ({"properties": {name: {"type": "integer"} for name in names}}, [read('{"abcd":1,"hhhh":2}')]),
        ({"enum": [*names, *range(1000)]}, [read('"hgfe"')]),
        ({"oneOf": tagged}, [read('{"a/b":"abcd"}')]),
        (chain(40, lambda link: {"allOf": [link, link]}), [read("null")]),
        (chain(64, inside), [read('{"a/b":' * 64 + "null" + "}" * 64)]),
        ('{"const":' + "[" * 127 + "]" * 127 + "}", []),
    ]
    *taken, (deepest, _) = run(jobs)
    assert taken == [("ok", ["must_end"])] * len(taken)
    assert "levels in a reply" in deepest
