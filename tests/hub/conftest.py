"""A mock hub, and a client that drives fetch_tool against it with a cache of its own."""

import subprocess
from pathlib import Path

import pytest
from mock_hub import MockHub

CODES = {
    1: "invalid_argument",
    2: "not_found",
    3: "bad_file",
    4: "unsupported",
    7: "io",
    8: "network",
    10: "cancelled",
}


class Outcome:
    def __init__(self, process):
        output, diagnostics = process.communicate(timeout=50)
        assert process.returncode in (0, 1) and not diagnostics, diagnostics
        events = [line.split("\t") for line in output.splitlines()]
        self.warnings = [event[1] for event in events if event[0] == "warning"]
        self.progress = [(e[1], int(e[2]), int(e[3])) for e in events if e[0] == "progress"]
        self.last = events[-1]

    @property
    def path(self):
        assert self.last[0] == "model", self.last
        return Path(self.last[1])

    @property
    def quantise_to(self):
        assert self.last[0] == "model", self.last
        return self.last[2]

    def error(self, code):
        assert self.last[0] == "error" and CODES.get(int(self.last[1])) == code, self.last
        return self.last[2]


class Client:
    def __init__(self, tool, hub, home):
        self.tool, self.home = tool, home
        self.environment = hub.environment(home)
        self.cache = home / "hub"
        self.folder = self.cache / "models--a--b"
        self.processes = []

    def start(self, name="a/b", *options, wrapper=(), **variables):
        """A variable of None is unset."""
        environment = {k: str(v) for k, v in (self.environment | variables).items() if v is not None}
        command = [*wrapper, self.tool, name, "--retry-ms", "1", *map(str, options)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.processes.append(subprocess.Popen(command, env=environment, encoding="utf-8", **pipes))
        return self.processes[-1]

    finish = Outcome

    def fetch(self, *arguments, **variables):
        return Outcome(self.start(*arguments, **variables))

    def files(self):
        """What the repository's part of the cache holds."""
        return {p.relative_to(self.folder).as_posix() for p in self.folder.rglob("*") if not p.is_dir()}


@pytest.fixture
def hub():
    with MockHub() as hub:
        yield hub


@pytest.fixture
def client(build, hub, tmp_path):
    client = Client(build / "tests/fetch_tool", hub, tmp_path / "дом 家")
    yield client
    for process in client.processes:
        process.kill()
        process.wait()
