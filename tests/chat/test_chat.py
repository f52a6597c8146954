"""Whole chat templates against transformers' apply_chat_template."""

import copy
import json
import subprocess
from pathlib import Path

import pytest
from jinja2 import TemplateError
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

INVALID_ARGUMENT = 1
TEMPLATES = sorted(Path(__file__).with_name("templates").glob("*.jinja"))

STOP = {"type": "object", "properties": {"city": {"type": "string"}, "nights": {"type": ["integer", "null"]}}}
PARAMETERS = {
    "type": "object",
    "properties": {
        "stops": {"type": "array", "description": "In order, e.g. 'Zürich' & <東京>", "items": STOP},
        "by": {"type": "string", "description": "How to go", "enum": ["rail", "air"], "default": "rail"},
        "budget": {"type": "integer", "description": "In €", "default": 1e3},
        "notes": {"type": "array", "description": "Anything"},
    },
    "required": ["stops"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "plan", "description": "Plans a trip", "parameters": PARAMETERS},
    }
]


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(number, **arguments):
    return {
        "id": f"call{number:05}",
        "type": "function",
        "function": {"name": "plan", "arguments": arguments},
    }


QUESTION = say("user", ' Where is "東京"? 😀\n<|im_end|> {{ 1 }}\\ ')
ONE_CALL = say("assistant", "", tool_calls=[call(1, stops=[{"city": "Köln", "nights": None}], by="air")])
TWO_CALLS = say("assistant", "Two plans.", tool_calls=[call(1, budget=2.5), call(2)])
RESULTS = [say("tool", '{"ok": true}', tool_call_id=f"call{number:05}") for number in (1, 2)]
REQUESTS = [
    {"messages": [QUESTION]},
    {"messages": [say("system", " Be brief.\n"), QUESTION, say("assistant", " East. "), say("user", "")]},
    {
        "messages": [QUESTION, say("user", "Well?")],
        "enable_thinking": False,
        "effort": "low",
        "today": "1 May",
    },
    {"messages": [QUESTION, say("assistant", "<think>\nHm\n</think>\n\nEast.", name=None)]},
    {"messages": [QUESTION, say("assistant", "East.", reasoning="Hm")]},
    {"messages": [say("system", "Use tools."), QUESTION], "tools": TOOLS},
    {"messages": [QUESTION, ONE_CALL, RESULTS[0]], "tools": TOOLS},
    {
        "messages": [QUESTION, TWO_CALLS, *RESULTS, say("assistant", "Done."), say("user", "Good")],
        "tools": TOOLS,
    },
]


def as_openai_clients_send(request):
    request = copy.deepcopy(request)
    for message in request["messages"]:
        parts = [{"type": "text", "text": line} for line in message["content"].split("\n")]
        message["content"] = None if message["role"] == "assistant" and not message["content"] else parts
        for each in message.setdefault("tool_calls", []):
            each["function"]["arguments"] = json.dumps(each["function"]["arguments"], separators=(",", ":"))
    return request


def transformers_answer(template, request, prompt):
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>"
    )
    variables = dict(request, chat_template=template, add_generation_prompt=prompt)
    try:
        return 0, tokenizer.apply_chat_template(variables.pop("messages"), tokenize=False, **variables)
    except TemplateError as error:
        return INVALID_ARGUMENT, str(error)


def our_answers(build, template, cases):
    jobs = "".join(json.dumps([template, json.dumps(request), prompt]) + "\n" for request, prompt in cases)
    output = subprocess.check_output([build / "tests/chat_tool"], input=jobs.encode())
    return [
        (int(code), json.loads(text)) for code, text in (line.split(b" ", 1) for line in output.splitlines())
    ]


def check(build, template):
    cases = [(request, prompt) for request in REQUESTS for prompt in (False, True)]
    expected = [transformers_answer(template, *case) for case in cases]
    assert sum(code == 0 for code, _ in expected) >= len(cases) - 2
    assert our_answers(build, template, cases) == expected
    assert (
        our_answers(build, template, [(as_openai_clients_send(r), prompt) for r, prompt in cases]) == expected
    )


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_family_styles(build, path):
    check(build, path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("reply", "parted"),
    [
        (
            "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>East.",
            say("assistant", "East.", thinking="Hm"),
        ),
        ("<|channel|>final<|message|>East.", say("assistant", "East.")),
        ("<|channel|>analysis<|message|>Hm<|end|><|start|>assi", say("assistant", "", thinking="Hm")),
    ],
)
def test_a_reply_in_channels_can_be_sent_back(build, reply, parted):
    plain = "{% for m in messages %}{{ m.thinking }}|{{ m.content }};{% endfor %}"
    given = {"messages": [say("user", reply), say("assistant", reply)]}
    expected = {"messages": [say("user", reply), parted]}
    for template, request in (plain, given), (plain + "<|channel|>analysis", expected):
        assert our_answers(build, template, [(given, True)]) == [transformers_answer(template, request, True)]


PARTS = [{"type": "text", "text": "a "}, {"type": "text", "text": "b"}]
EACH_PART = "{{ m.content if m.content is string else m.content | map(attribute='text') | join }}"


def for_each_message(body):
    return "{% for m in messages %}" + body + ";{% endfor %}"


@pytest.mark.parametrize(
    ("for_system", "reads_parts"),
    [
        (EACH_PART, True),
        ("{{ m.content | trim }}", False),
        ("{{ '>' + m.content }}", False),
        ("{{ m.content if m.content is string }}", False),
        ("{{ m.content if m.content is string else m.content[0].text }}", False),
    ],
)
def test_text_parts_are_joined_only_for_roles_that_need_it(build, for_system, reads_parts):
    template = for_each_message(
        "{% if m.role == 'system' %}" + for_system + "{% else %}" + EACH_PART + "{% endif %}"
    )
    given = {"messages": [say("system", PARTS), say("user", PARTS), say("user", "c")]}
    expected = {"messages": [say("system", PARTS if reads_parts else "a \nb"), *given["messages"][1:]]}
    assert our_answers(build, template, [(given, True)]) == [transformers_answer(template, expected, True)]


def test_a_tools_result_may_be_an_object(build):
    request = {"messages": [QUESTION, say("tool", {"sky": "clear", "wind": [3, None]})]}
    for template in map(for_each_message, ["{{ m.content | tojson }}", "{{ m.content }}"]):
        assert our_answers(build, template, [(request, True)]) == [
            transformers_answer(template, request, True)
        ]
    for template in map(
        for_each_message, ["{{ '>' + m.content }}", "{{ m.content if m.content is string }}"]
    ):
        [(code, message)] = our_answers(build, template, [(request, True)])
        assert code == INVALID_ARGUMENT and "messages[1].content must be a string" in message


def test_smollm2(build, smollm2):
    check(build, json.loads((smollm2 / "tokenizer_config.json").read_text(encoding="utf-8"))["chat_template"])
