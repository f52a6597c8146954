"""Bad requests, the limits, and who may call."""

import gzip
import json
import resource

import openai
import pytest

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
QUESTION = {"messages": [{"role": "user", "content": "?"}]}
TOOL = {"type": "function", "function": {"name": "f"}}
MEBIBYTE = 2**20


def user(content):
    return {"messages": [{"role": "user", "content": content}]}


def with_schema(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": None}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": [7]}, "messages[0]"),
        ({"messages": [{"content": "x"}]}, "messages[0].role"),
        ({"messages": [{"role": "king", "content": "x"}]}, "messages[0].role"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "messages[0].tool_calls[0].function"),
        (user(None), "messages[0].content"),
        (user([{"type": "image_url", "image_url": {"url": "x"}}]), "messages[0].content[0].type"),
        (user("x" * 300), "messages"),
        ({"temperature": 2.5}, "temperature"),
        ({"top_p": "high"}, "top_p"),
        ({"n": 0}, "n"),
        ({"n": 1.5}, "n"),
        ({"seed": 2**63}, "seed"),
        ({"max_tokens": 1, "max_completion_tokens": 2}, "max_tokens"),
        ({"stop": ["x", ""]}, "stop"),
        ({"stop": "x\0"}, "stop"),
        ({"logit_bias": {"9999": 1}}, "logit_bias"),
        ({"logit_bias": {"5": 101}}, "logit_bias"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"stream_options": {"chunks": 1}}, "stream_options.chunks"),
        ({"response_format": {"type": "xml"}}, "response_format.type"),
        (with_schema({"type": "colour"}), "response_format.json_schema.schema"),
        ({"tools": [{"type": "function", "function": {"name": "a b"}}]}, "tools[0].function.name"),
        ({"tools": [TOOL, TOOL]}, "tools"),
        ({"tools": [{"type": "custom"}]}, "tools[0].type"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": TOOL}, "tool_choice.function.name"),
        ({"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs"),
        ({"reasoning_effort": "high"}, "reasoning_effort"),
        ({"store": True}, "store"),
        ({"modalities": ["audio"]}, "modalities"),
        ({"mirostat": 2}, "mirostat"),
    ],
)
def test_a_bad_chat_names_its_field(server, fields, param):
    assert server.error(CHAT, QUESTION | fields)["param"] == param


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"prompt": []}, "prompt"),
        ({"prompt": [5, 9999]}, "prompt"),
        ({"prompt": ["x", [-1]]}, "prompt[1]"),
        ({"prompt": ["x"] * 65, "n": 2}, "n"),
        ({"echo": True, "logprobs": 0}, "echo"),
        ({"suffix": "x"}, "suffix"),
        ({"best_of": 2}, "best_of"),
    ],
)
def test_a_bad_completion_names_its_field(server, fields, param):
    assert server.error(TEXT, {"prompt": "x"} | fields)["param"] == param


def mutations(value):
    """With each part in turn replaced by values of other types."""
    yield from [None, True, -1e300, "", [], [None], {}]
    if isinstance(value, dict):
        yield from (value | {key: other} for key in value for other in mutations(value[key]))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from ([*value[:index], other, *value[index + 1 :]] for other in mutations(item))


def test_no_wrong_type_is_a_server_error(serve, model):
    call = {"id": "1", "function": {"name": "f", "arguments": "{}"}}
    function = {"name": "f", "description": "d", "strict": False, "parameters": {"type": "object"}}
    request = with_schema({"type": "null"}) | {
        "messages": [
            {"role": "system", "content": [{"type": "text", "text": "x"}]},
            {"role": "assistant", "tool_calls": [call], "reasoning_content": "x"},
            {"role": "tool", "content": "x"},
        ],
        "tools": [{"type": "function", "function": function}],
        "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [TOOL]}},
        "stream_options": {"include_usage": True},
        "chat_template_kwargs": {"x": 1},
        "logit_bias": {"5": 1},
        "stop": ["x"],
        "model": "",
    }
    with serve(model, "-n", 1) as server:
        statuses = {server.ask(CHAT, json.dumps(body).encode()).status for body in mutations(request)}
        assert statuses == {200, 400}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not valid JSON"),
        (b'{"prompt": "x', "not valid JSON"),
        (b'{"prompt": 1e999}', "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b"[" * MEBIBYTE, "60 levels"),
        (b"[" + b"0," * 2**21 + b"0]", "2,097,152 values"),
        (json.dumps(dict.fromkeys(range(4097), 0)).encode(), "4,096 keys in an object"),
        (json.dumps([{"a": 0}] * (2**18 + 1)).encode(), "262,144 keys"),
    ],
    ids=range(8),
)
def test_bad_json(server, body, words):
    assert words in server.error(TEXT, body)["message"]


def test_brackets_in_a_string_are_not_nesting(server):
    assert server.complete('"' + "[" * 100 + "?").choices[0].text == " Yes€!"


def test_the_limit_on_a_body(server):
    padded = b'{"prompt": "?"}'.ljust(16 * MEBIBYTE)
    assert server.get(TEXT, padded)["choices"][0]["text"] == " Yes€!"
    assert server.get(TEXT, iter([padded[:5], padded[5:20]]))["choices"][0]["text"] == " Yes€!"
    assert "16,777,216" in server.error(TEXT, padded + b" ", status=413)["message"]
    server.error(TEXT, iter([padded, b" "]), status=413)
    server.error(TEXT, gzip.compress(padded * 2, 1), {"Content-Encoding": "gzip"}, status=415)
    # The body is never sent, so the refusal cannot have waited for it.
    server.error(TEXT, b"", {"Content-Length": str(10**30)}, status=413)


def test_an_unread_body_is_not_taken_for_a_request(server):
    hidden = b"GET /health HTTP/1.1\r\n\r\n"
    answer = server.exchange(
        b"POST /nowhere HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(hidden), hidden)
    )
    assert answer.startswith("HTTP/1.1 404") and answer.count("HTTP/1.1") == 1


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"hello\r\n", 400),
        (b"GET /health HTTP/1.1\r\n" + b"A: b\r\n" * 20000, 431),
        (b"GET /health HTTP/1.1\r\nRange: bytes=0-1,9-2\r\n\r\n", 416),
        (b"POST /v1/completions HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n", 400),
        (b"POST /v1/completions HTTP/1.0\r\n\r\n", 400),
        (b"POST /v1/completions HTTP/1.0\r\nContent-Type: multipart/form-data; boundary=x\r\n\r\n", 400),
        (b"DELETE /v1/models/x HTTP/1.0\r\n\r\n", 405),
        (b"GET /v1/completions HTTP/1.0\r\n\r\n", 405),
        (b"POST /v1/embeddings HTTP/1.0\r\n\r\n", 404),
        (b"GET /page/../%ff HTTP/1.0\r\n\r\n", 404),
    ],
    ids=range(11),
)
def test_bad_http(server, data, status):
    head, body = server.exchange(data).split("\r\n\r\n")
    assert head.startswith(f"HTTP/1.1 {status}") and json.loads(body)["error"]["message"]


def test_responses_go_whole_and_plain(server):
    response = server.ask("/health", headers={"Range": "bytes=2-3,5-", "Accept-Encoding": "br, gzip"})
    assert response.status == 200 and json.loads(response.text)["status"] == "ok"
    body = b'{"prompt": "?", "stream": true}'
    answer = server.exchange(
        b"POST /v1/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    )
    assert "chunked" not in answer and answer.endswith("data: [DONE]\n\n")


@pytest.mark.parametrize("from_variable", [False, True])
def test_the_key(serve, model, from_variable):
    options, variables = ([], {"QUERN_API_KEY": "sesame"}) if from_variable else (["--api-key", "sesame"], {})
    with serve(model, *options, key="sesame", **variables) as server:
        assert server.chat("?").choices[0].message.content == "Yes€!" and "models" in server.get("/health")
        for wrong in ["sesam", "sesamesesame", "Sesame"]:
            with pytest.raises(openai.AuthenticationError):
                server.client.with_options(api_key=wrong).models.list()
        server.key = None
        for request in [("/metrics",), (CHAT, QUESTION), (CHAT, QUESTION, {"Authorization": "Bearer "})]:
            assert server.error(*request, status=401)["code"] == "invalid_api_key"
        assert server.get("/health") == {"status": "ok"} and server.ask("/").status == 200


def test_other_sites_are_refused(server):
    for origin in ["https://example.org", "null", "http://127.0.0.1:1"]:
        headers = {"Origin": origin, "Content-Type": "text/plain"}
        assert server.error(CHAT, QUESTION, headers, status=403)["code"] == "origin_not_allowed"
        assert "Access-Control-Allow-Origin" not in server.ask(CHAT, None, headers, method="OPTIONS").headers
    assert server.ask(CHAT, QUESTION, {"Origin": server.url}).status == 200
    for host in ["example.org", "127.0.0.1.example.org:80"]:
        assert server.error("/", None, {"Host": host}, status=403)["code"] == "host_not_allowed"
    assert {server.ask("/", None, {"Host": host}).status for host in ["localhost:80", "[::1]:80"]} == {200}


def test_other_sites_can_be_allowed(serve, model):
    with serve(model, "--cors", "https://example.org", "--allow-host", "proxy.example") as server:
        site = {"Origin": "https://example.org", "Host": "proxy.example"}
        asked = server.ask(CHAT, None, site, method="OPTIONS")
        assert asked.status == 204 and "Authorization" in asked.headers["Access-Control-Allow-Headers"]
        for body in [QUESTION, QUESTION | {"stream": True}, {}]:
            assert server.ask(CHAT, body, site).headers["Access-Control-Allow-Origin"] == site["Origin"]
        assert "Quern-Warning" in server.ask(CHAT, QUESTION, site).headers["Access-Control-Expose-Headers"]
        server.error(CHAT, QUESTION, {"Origin": "https://example.org.example"}, status=403)


def test_where_it_listens(server, quern, model):
    assert "listening on http://127.0.0.1:" in server.notes and "warning" not in server.notes
    assert "choose another --port" in quern.error("serve", model, "--port", server.port)
    # With no such model, it fails before it listens.
    everywhere = ["serve", "missing.gguf", "--host", "0.0.0.0", "--port", 0]
    assert "warning: anyone who can reach" in quern.run(*everywhere, status=1)[1]
    assert "warning" not in quern.run(*everywhere, "--api-key", "k", status=1)[1]
    assert "--api-key" in quern.error("serve", model, "--api-key", "", status=2)
    emptied = quern.environment | {"QUERN_API_KEY": ""}
    assert "QUERN_API_KEY" in quern.error("serve", model, "--port", 0, env=emptied, status=2)


def test_a_long_header_needs_no_large_stack_limit(serve, model):
    usual = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (2 << 20, usual[1]))
    try:
        server = serve(model)
    finally:
        resource.setrlimit(resource.RLIMIT_STACK, usual)
    with server:
        server.ask("/health", headers={"Range": "bytes=0-" + "1" * 8100})
        assert server.ask("/health").status == 200


def test_a_reply_of_no_tokens_is_checked_too(server):
    assert server.error("/v1/completions", {"prompt": [5] * 257, "max_tokens": 0})["param"] == "prompt"
