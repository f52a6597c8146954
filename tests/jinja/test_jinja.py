"""The interpreter against Jinja2, set up by transformers: the same text, or an error from both."""

import itertools
import json
import random
import resource
import subprocess
import warnings
from datetime import datetime
from pathlib import Path

import pytest
from transformers.utils.chat_template_utils import _compile_jinja_template

INVALID_ARGUMENT, BAD_FILE = 1, 3

VARIABLES = {
    "text": "añ日😀z",
    "huge": [2**63 - 1, 2**64 - 1, -(10**30)],
    "tree": {"name": "é😀", "list": [1, 2.5, None, True], "empty": [{}, []], "inner": {"z": 1, "a": "<b>"}},
    "people": [
        {"name": "b", "age": 30, "pet": {"kind": "cat"}},
        {"name": "C", "age": 10},
        {"name": "a", "age": 30, "pet": None},
    ],
}

VALUES = ["missing", "none", "true", "0", "3", "-7", "2.5", "''", "' aB é '", "'12'", "[]", "[3, 1, 3]"]
VALUES += ["['b', 'A', 'a']", "(1, 2)", "{}", "{'b': 1, 'A': 2}"]


@pytest.fixture
def render(build):
    def small_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (2 << 20, 2 << 20))  # room for a sanitizer's large frames

    def run(templates):
        jobs = "".join(json.dumps([template, VARIABLES]) + "\n" for template in templates).encode()
        tool = build / "tests/render_tool"
        output = subprocess.check_output([tool], input=jobs, preexec_fn=small_stack)
        return [
            (int(code), json.loads(text)) for code, text in (x.split(b" ", 1) for x in output.splitlines())
        ]

    return run


def jinja2_text(template):
    try:
        with warnings.catch_warnings(action="ignore"):
            return _compile_jinja_template(template).render(VARIABLES)
    except Exception:
        return None


@pytest.fixture
def check(render):
    def run(templates):
        wrong, rendered = [], 0
        for template, (code, text) in zip(templates, render(templates), strict=True):
            expected = jinja2_text(template)
            rendered += expected is not None
            if not (
                code in (INVALID_ARGUMENT, BAD_FILE) if expected is None else (code, text) == (0, expected)
            ):
                wrong.append(f"{template!r}: Jinja2 gives {expected!r}, not {text!r}")
        assert not wrong, "\n".join(wrong[:40])
        assert rendered > len(templates) / 4, "too many cases are errors to prove much"

    return run


def snippets():
    lines = Path(__file__).with_name("snippets.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("↵", "\n") for line in lines if line and not line.startswith("#")]


def printed(expressions):
    return ["{{ [" + expression + "] }}" for expression in expressions]


def test_snippets(check):
    check(snippets())


def test_operators_on_every_pair_of_types(check):
    symbols = ["+", "-", "*", "/", "//", "%", "~", "==", "<", ">=", "in", "not in"]
    cases = itertools.product(VALUES, symbols, VALUES)
    check(printed(f"({a}) {op} ({b})" for a, op, b in cases if not (op == "%" and a.startswith("'"))))


def test_filters_and_tests_on_every_type(check):
    filters = """length default string trim tojson safe escape lower upper capitalize title indent int
        float abs round list items|list first last reverse|list join sum sort dictsort min max
        unique|list select|list reject|list map('string')|list selectattr('x')|list"""
    tests = """defined undefined none string mapping boolean integer float number true false sequence iterable
        callable lower upper odd even sameas(none) sameas(true) ne(3) le(3) gt(0)"""
    uses = [f"| {name}" for name in filters.split()] + [f"is {name}" for name in tests.split()]
    check(printed(f"({value}) {use}" for value in VALUES for use in uses))


def test_subscripts_and_slices(check):
    bounds = ["", "0", "2", "-2", "9", "-9"]
    slices = [":".join(parts) for parts in itertools.product(bounds, bounds, ["", "-1", "2", "-3", "0"])]
    check(printed(f"text[{each}], tree.list[{each}]" for each in slices))
    check(printed(f"({value})[{key}]" for value in VALUES for key in VALUES))


def test_string_methods(check):
    rng = random.Random(1)

    def text(longest):
        return repr("".join(rng.choices("aaB é日1\n", k=rng.randint(0, longest))))

    plain = "split rsplit splitlines strip title capitalize islower isupper isalpha isdigit isspace"
    with_text = """split rsplit strip lstrip rstrip startswith endswith removeprefix removesuffix find
        rfind index count join"""
    calls = []
    for _ in range(30):
        count = rng.randint(-1, 2)
        calls += [f"{name}()" for name in plain.split()] + [
            f"{name}({text(2)})" for name in with_text.split()
        ]
        calls += [f"{name}({sep}, {count})" for name in ("split", "rsplit") for sep in ("none", "'aa'")]
        calls.append(f"replace({text(2)}, {text(2)}, {count})")
    check(printed(f"{text(9)}.{call}" for call in calls))


def test_whitespace_control(check):
    rng = random.Random(2)

    def piece():
        left, right = rng.choices(["", "", "-", "+"], k=2)
        tags = [
            f"{{%{left} set x = 1 {right}%}}",
            f"{{#{left} c {right}#}}",
            f"{{{{{left} 1 {right.strip('+')}}}}}",
        ]
        return rng.choice([*tags, *tags, "\n", "\n", "\r\n", "\r", " ", "\t", "\u00a0", "a"])

    check(["".join(piece() for _ in range(rng.randint(0, 9))) for _ in range(1000)])


def test_strftime_now(render):
    pattern = "%A %d %b %Y, %B %-d, %H:%M"
    before = datetime.now().strftime(pattern)
    [(_, text)] = render([f"{{{{ strftime_now('{pattern}') }}}}"])
    assert text in (before, datetime.now().strftime(pattern))


def test_a_template_cut_anywhere_gives_text_or_a_line_number(render):
    cut = [snippet[:end] for snippet in snippets() for end in range(len(snippet))]
    for template, (code, text) in zip(cut, render(cut), strict=True):
        assert code == 0 or (code == BAD_FILE and text.startswith("line ")), template


def test_the_deepest_templates_fit_a_small_stack(render):
    deep = [opening * 10000 for opening in ("(", "[", "f(", "x[", "x|f(", "x is f ", "-", "not ", "1 or (")]
    templates = ["{{ " + each + " }}" for each in deep] + [
        "{% for x in 'a' %}" * 10000,
        "{% set x %}" * 10000,
        "{{ " + "{1:" * 10000 + "}" * 10000 + " }}",
        "{% for " + "(" * 10000 + " %}",
        "{{ 1" + " if 1" * 10000 + " }}",
        "{{ 1" + " | abs" * 10000 + " }}",
        "{{ 'a' | map(" + "'map', " * 10000 + ") | list }}",
        "{% macro f() %}{{ f()" + " | trim" * 200 + " }}{% endmacro %}{{ f() }}",
        "{% macro f() %}"
        + "{% for x in 'a' %}" * 50
        + "{{ f() }}"
        + "{% endfor %}" * 50
        + "{% endmacro %}{{ f() }}",
    ]
    for template, (code, text) in zip(templates, render(templates), strict=True):
        assert code == BAD_FILE and "deeper than the limit" in text, template[:40]
