"""`quern serve` on a free port of loopback, and its clients."""

import http.client
import json
import re
import signal
import socket
import time

import openai
from prometheus_client.parser import text_string_to_metric_families


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


def events_of(text):
    """Each event's JSON, without the last one, which must be [DONE]."""
    *events, done, after = text.split("\n\n")
    assert (done, after) == ("data: [DONE]", "") and all(event.startswith("data: {") for event in events)
    return [json.loads(event.removeprefix("data: ")) for event in events]


class Served:
    """As a context, it stops the server and checks its exit status. `client` validates each response."""

    def __init__(self, program, *arguments, key=None, **variables):
        self.program, self.key, self.notes = program, key, ""
        self.process = program.start(
            "serve", "--port", 0, "-t", 1, *arguments, env=program.environment | variables, bufsize=0
        )
        while not (found := re.search(r"listening on http://\S+:(\d+)\n", self.notes)):
            line = self.process.stderr.readline().decode()
            assert line, self.notes
            self.notes += line
        self.port = int(found[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = self.new_client(_strict_response_validation=True)
        self.name = self.get("/v1/models")["data"][0]["id"]

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.client.close()
        if failure:
            self.process.kill()
            self.process.communicate()
        elif self.process.returncode is None:
            self.process.send_signal(signal.SIGTERM)
            self.finish()

    def finish(self):
        output, notes = self.program.finish(self.process)
        assert output == ""
        self.notes += notes

    def new_client(self, **options):
        options = {"api_key": self.key or "none", "max_retries": 0, "timeout": 60} | options
        return openai.OpenAI(base_url=f"{self.url}/v1", **options)

    def start(self, path, body=None, headers=(), method=None):
        """Sends a request and returns its connection. A dict goes as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        key = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, key | dict(headers))
        return connection

    def ask(self, *request, **options):
        """The response, with its `text` read."""
        return read_response(self.start(*request, **options))

    def get(self, path, body=None):
        response = self.ask(path, body)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def error(self, *request, status=400, **options):
        response = self.ask(*request, **options)
        assert response.status == status, response.text
        error = json.loads(response.text)["error"]
        assert set(error) == {"message", "type", "param", "code"} and error["message"] and error["type"]
        return error

    def exchange(self, data):
        """All that the server says to these bytes, until it closes the connection."""
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as connection:
            connection.sendall(data)
            return b"".join(iter(lambda: connection.recv(65536), b"")).decode()

    def chat(self, messages, **options):
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        return self.client.chat.completions.create(model=self.name, messages=messages, **options)

    def complete(self, prompt, **options):
        return self.client.completions.create(model=self.name, prompt=prompt, **options)

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.ask("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == f"quern_{name}" and labels.items() <= s.labels.items()
        )

    def wait_for(self, **metrics):
        wait_until(lambda: all(self.metric(name) == value for name, value in metrics.items()))


def read_response(connection):
    try:
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()
