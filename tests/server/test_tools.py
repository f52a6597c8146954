"""Tool calls and reasoning in each dialect, from models that recite what a test gives them."""

import json
import re
from itertools import pairwise

import numpy as np
import pytest
from scripted_model import DIGIT_LOGITS, EOS, TOKENS, byte_ids, write_scripted

NORMAL, CONTROL = 1, 3
PLACE = {"city": {"type": "string", "maxLength": 3}, "metric": {"type": "boolean"}}
SCHEMA = {"type": "object", "properties": PLACE, "required": list(PLACE), "additionalProperties": False}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}
ONE_CITY = SCHEMA | {"properties": PLACE | {"city": {"enum": ["7"]}}}
STRICT = {"type": "function", "function": {"name": "weather", "parameters": ONE_CITY, "strict": True}}
TOOLS = [WEATHER, {"type": "function", "function": {"name": "wake"}}]
ARGUMENTS = '{"city": "12", "metric": true}'
CALLS = [("weather", json.loads(ARGUMENTS)), ("wake", {})]
YES_OR_NO = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"enum": ["yes", "no"]}}}


def template(call, opening=""):
    return (
        "{{ tools | tojson }}{% for message in messages %}{{ eos_token + message.content }}"
        "{% for made in message.tool_calls %}"
        "{% set name, arguments = made.function.name, made.function.arguments %}"
        f"{call}{{% endfor %}}{{% endfor %}}{{{{ eos_token }}}}{opening}"
    )


HERMES = template('<tool_call>{"name": "{{ name }}", "arguments": {{ arguments | tojson }} }</tool_call>')
HERMES_CALL = f'<tool_call>\n{{"name": "weather", "arguments": {ARGUMENTS}}}\n</tool_call>'
# The template, a reply that makes CALLS, its reasoning and content, and what a required call starts with.
DIALECTS = {
    "hermes": (
        HERMES,
        f'<think>\nHm <.\n</think>\n\nWait. \n{HERMES_CALL}\n<tool_call>{{"name": "wake"}}',
        ("Hm <.", "Wait."),
        '<tool_call>\n{"name": "weather", "arguments":',
    ),
    "qwen3.5": (
        template("<tool_call><function={{ name }}></function></tool_call>", "<think>\n"),
        "Hm.\n</think>\n\n<tool_call>\n<function=weather>\n<parameter=city>\n12\n</parameter>\n"
        "<parameter=metric>\nTrue\n</parameter>\n</function>\n</tool_call>\n"
        "<tool_call>\n<function=wake>\n</function>\n</tool_call>",
        ("Hm.", None),
        "\n</think>\n\n<tool_call>\n<function=weather>\n",
    ),
    "llama 3": (
        template('{"name": "{{ name }}", "parameters": {{ arguments | tojson }} }'),
        f'{{"name": "weather", "parameters": {ARGUMENTS}}}; {{"name": "wake", "parameters": {{}}}}',
        (None, None),
        '{"name": "weather", "parameters":',
    ),
    "mistral, a list": (
        template('[TOOL_CALLS][{"name": "{{ name }}", "arguments": {{ arguments | tojson }} }]'),
        f'Wait[TOOL_CALLS][{{"name": "weather", "arguments": {ARGUMENTS}}}, '
        '{"name": "wake", "arguments": {}}]',
        (None, "Wait"),
        '[TOOL_CALLS][{"name": "weather", "arguments":',
    ),
    "mistral, names": (
        template("[TOOL_CALLS]{{ name }}[CALL_ID]{{ made.id }}[ARGS]{{ arguments | tojson }}"),
        f"[THINK]Hm.[/THINK][TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}[TOOL_CALLS]wake[ARGS]{{}}",
        ("Hm.", None),
        "[TOOL_CALLS]weather[CALL_ID]call00001[ARGS]",
    ),
    "gemma 4": (
        template("<|tool_call>call:{{ name }}{}<tool_call|>"),
        '<|channel>thought\nHm.<channel|><|tool_call>call:weather{city:<|"|>12<|"|>,metric:true}<tool_call|>'
        "<|tool_call>call:wake{}<tool_call|>",
        ("Hm.", None),
        "<|tool_call>call:weather",
    ),
    "gpt-oss": (
        template("<|start|>assistant to=functions.{{ name }}<|message|>", "<|start|>assistant"),
        "<|channel|>analysis<|message|>Hm.<|end|>"
        "<|start|>assistant<|channel|>commentary<|message|>Wait.<|end|>"
        "<|start|>assistant<|channel|>commentary to=functions.weather <|constrain|>json"
        f"<|message|>{ARGUMENTS}"
        "<|end|><|start|>assistant to=functions.wake<|channel|>commentary<|message|>{}",
        ("Hm.", "Wait."),
        " to=functions.weather<|channel|>commentary json<|message|>",
    ),
}


class Reciter:
    """A model with a chain of tokens for each text. A bias picks the first, and the chain does the rest."""

    def __init__(self, path, chat_template, *texts):
        extra, self.chains = [], {}
        for text in texts:
            first = len(TOKENS) + len(extra)
            # Pieces ignore markers' edges, except for Mistral's, which are control tokens.
            for index, part in enumerate(re.split(r"(\[/?[A-Z_]+\])", text)):
                pieces = [part] if index % 2 else re.findall(".{1,7}", part.replace(" ", "▁"), re.DOTALL)
                extra += [(piece, CONTROL if index % 2 else NORMAL) for piece in pieces]
            self.chains[text] = range(first, len(TOKENS) + len(extra))
        # A marker that comes twice is the same token only in its spelling, so later ones are plain text.
        extra = [
            (text, NORMAL if (text, kind) in extra[:at] else kind) for at, (text, kind) in enumerate(extra)
        ]
        logits = np.full((len(TOKENS) + len(extra),) * 2, -30.0)
        logits[:, byte_ids("0123456789")] = DIGIT_LOGITS
        for chain in self.chains.values():
            for token, following in pairwise([*chain, EOS]):
                logits[token, following] = 300
        self.path = write_scripted(path, chat_template, logits=logits, extra=extra)

    def saying(self, text):
        return {"logit_bias": {str(self.chains[text][0]): 100}}


def outcome(server, **options):
    """Reasoning, content, calls and the reason for ending, which a stream must give too."""
    options = {"messages": [{"role": "user", "content": "#"}], "temperature": 0, "max_tokens": 500} | options
    (choice,) = server.chat(**options).choices
    message, made = choice.message, choice.message.tool_calls or []
    assert len({call.id for call in made}) == len(made)
    reasoning, content, calls = "", "", []
    for chunk in server.chat(stream=True, **options):
        delta = chunk.choices[0].delta
        reasoning += getattr(delta, "reasoning_content", "")
        content += delta.content or ""
        for call in delta.tool_calls or []:
            if call.id:
                calls.append([call.function.name, ""])
            calls[call.index][1] += call.function.arguments
    assert (reasoning, content) == (getattr(message, "reasoning_content", ""), message.content or "")
    assert calls == [[call.function.name, call.function.arguments] for call in made]
    assert chunk.choices[0].finish_reason == choice.finish_reason
    parsed = [(name, json.loads(arguments)) for name, arguments in calls]
    return reasoning or None, message.content, parsed, choice.finish_reason


@pytest.fixture(scope="module", params=DIALECTS)
def speaker(request, serve, tmp_path_factory):
    chat_template, reply, texts, opening = DIALECTS[request.param]
    reciter = Reciter(tmp_path_factory.mktemp("model") / "m.gguf", chat_template, reply)
    with serve(reciter.path, "-np", 1) as server:
        server.recital, server.texts, server.opening = reciter.saying(reply), texts, opening
        yield server


def test_calls_and_reasoning(speaker):
    assert "explains" not in speaker.notes
    assert outcome(speaker, tools=TOOLS, **speaker.recital) == (*speaker.texts, CALLS, "tool_calls")
    one = outcome(speaker, tools=TOOLS, parallel_tool_calls=False, **speaker.recital)
    assert one == (*speaker.texts, CALLS[:1], "tool_calls")
    # These hold text back across a marker, and never complete.
    stops = ["t#", "Hm.#", "weather#", "4e#"]
    assert outcome(speaker, tools=TOOLS, stop=stops, **speaker.recital)[:3] == (*speaker.texts, CALLS)
    assert outcome(speaker, tools=TOOLS, tool_choice="none", **speaker.recital)[2:] == ([], "stop")


def is_weather(calls):
    ((name, arguments),) = calls
    return name == "weather" and arguments["city"].isdigit() and isinstance(arguments["metric"], bool)


def test_a_required_call_keeps_to_its_schema(speaker):
    named = {"type": "function", "function": {"name": "weather"}}
    *texts, calls, reason = outcome(speaker, tools=TOOLS, tool_choice=named)
    assert texts == [None, None] and is_weather(calls) and reason == "tool_calls"
    for letter, name in ["a", "wake"], ["e", "weather"]:
        bias = {str(byte_ids(letter)[0]): 20}
        assert outcome(speaker, tools=TOOLS, tool_choice="required", logit_bias=bias)[2][0][0] == name


def test_a_required_call_is_opened_in_the_models_way(speaker, quern):
    before = speaker.metric("prompt_tokens_total") + speaker.metric("cached_tokens_total")
    usage = speaker.chat("#", tools=[WEATHER], tool_choice="required", max_tokens=1).usage
    read = speaker.metric("prompt_tokens_total") + speaker.metric("cached_tokens_total") - before
    model = speaker.process.args[-3]
    assert read - usage.prompt_tokens == len(json.loads(quern("tokenize", model, "-p", speaker.opening)))


def test_a_strict_tool_takes_over_from_the_model(speaker):
    *texts, calls, reason = outcome(speaker, tools=[STRICT, TOOLS[1]], **speaker.recital)
    assert tuple(texts) == speaker.texts and is_weather(calls) and calls[0][1]["city"] == "7"


QUOTING = '<tool_call>{"name": "weather", "arguments": {"city": "</tool_call>"}}</tool_call> So.'
NOT_CALLS = ['Or <tool_call>{"name": "other"}</tool_call>', "<tool_call>{oh</tool_call>", "A <think> <tool_c"]
BEFORE_A_CALL = [NOT_CALLS[0], "I use <tool_call> and <tool_call>, so:"]
THOUGHTFUL = "<think>Hm.</think> No idea."


@pytest.fixture(scope="module")
def hermes(serve, tmp_path_factory):
    texts = [QUOTING, *NOT_CALLS, THOUGHTFUL, HERMES_CALL]
    reciter = Reciter(tmp_path_factory.mktemp("model") / "m.gguf", "{{ messages[-1].content }}", *texts)
    with serve(reciter.path) as server:
        server.saying = reciter.saying
        yield server


def test_what_is_not_a_call_stays_text(hermes):
    for text in NOT_CALLS:
        assert outcome(hermes, tools=TOOLS, **hermes.saying(text)) == (None, text, [], "stop")
    cut = outcome(hermes, tools=TOOLS, max_tokens=5, **hermes.saying(HERMES_CALL))
    assert cut == (None, HERMES_CALL[:35], [], "length")
    quoted = outcome(hermes, tools=TOOLS, **hermes.saying(QUOTING))
    assert quoted[1:3] == ("So.", [("weather", {"city": "</tool_call>"})])
    assert outcome(hermes, max_tokens=2, **hermes.saying(THOUGHTFUL)) == ("Hm.</th", "", [], "length")


@pytest.mark.parametrize(
    ("dialect", "reply", "expected"),
    [
        *(("hermes", f"{text}\n{HERMES_CALL}", (text, CALLS[:1], "tool_calls")) for text in BEFORE_A_CALL),
        (
            "gpt-oss",
            " to=functions.other<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>No.",
            ("{}\nNo.", [], "stop"),
        ),
    ],
    ids=range(3),
)
def test_a_reply_goes_on_after_what_is_not_a_call(serve, tmp_path, dialect, reply, expected):
    reciter = Reciter(tmp_path / "m.gguf", DIALECTS[dialect][0], reply)
    with serve(reciter.path) as server:
        assert outcome(server, tools=TOOLS, **reciter.saying(reply))[1:] == expected


def test_a_reply_that_ends_at_its_call_counts_cached_tokens(hermes):
    options = {"tools": TOOLS, "parallel_tool_calls": False} | hermes.saying(HERMES_CALL)
    _, again = (hermes.chat("#" * 30, **options).usage for _ in range(2))
    assert again.prompt_tokens_details.cached_tokens == again.prompt_tokens - 1


def test_a_format_leaves_room_for_calls(hermes):
    options = {"tools": TOOLS, "response_format": YES_OR_NO}
    assert outcome(hermes, **options, **hermes.saying(HERMES_CALL))[1:3] == (None, CALLS[:1])
    reasoning, content, *_ = outcome(hermes, **options, **hermes.saying(THOUGHTFUL))
    assert reasoning == "Hm." and json.loads(content) in ["yes", "no"]


def test_a_schema_at_fault_is_refused_before_any_reply(hermes):
    broken = {"name": "wake", "strict": True, "parameters": {"properties": {"x": {"type": "colour"}}}}
    tools = [WEATHER, {"type": "function", "function": broken}]
    body = {"messages": [{"role": "user", "content": "#"}], "tools": tools, "stream": True, "max_tokens": 1}
    assert hermes.error("/v1/chat/completions", body)["param"] == "tools[1].function.parameters"


@pytest.mark.parametrize("takes_system", [True, False])
def test_a_template_that_knows_no_tools_gets_them_as_text(serve, tmp_path, takes_system):
    # On request, its error shows what it was given.
    source = (
        "{{ raise_exception(messages[show].role ~ ':' ~ messages[show].content[-150:]) if show is defined }}"
    )
    source += "{{ messages | map(attribute='content') | join }}" if takes_system else "x"
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
    results = [{"role": "tool", "tool_call_id": "1", "content": text} for text in ["Rain", "Snow"]]
    messages = [{"role": "user", "content": "Well?"}, {"role": "assistant", "tool_calls": [call]}, *results]
    with serve(write_scripted(tmp_path / "m.gguf", source)) as server:

        def shown(index):
            body = {"messages": messages, "tools": TOOLS, "chat_template_kwargs": {"show": index}}
            return server.error("/v1/chat/completions", body)["message"]

        assert "explains" in server.notes
        assert ("system:" if takes_system else "user:") in shown(0) and '{"name": "NAME"' in shown(0)
        assert "assistant:<tool_call>" in shown(-2) and ARGUMENTS in shown(-2)
        assert re.search("user:<tool_response>.*Rain.*Snow", shown(-1), re.DOTALL)
