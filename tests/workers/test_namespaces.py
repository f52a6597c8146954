"""A worker on another host: two network namespaces, joined by a cable that can be pulled."""

import os
import subprocess
import time

import pytest
from program import Program


def ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True)


@pytest.fixture
def hosts():
    near, far = (f"quern-{name}-{os.getpid()}" for name in ["near", "far"])
    try:
        ip(f"netns add {near}")
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("network namespaces need iproute2, and root")
    ip(f"netns add {far}")
    ip(f"link add cable netns {near} type veth peer name cable netns {far}")
    for number, name in enumerate([near, far], 1):
        ip(f"-n {name} address add 10.77.0.{number}/24 dev cable")
        ip(f"-n {name} link set cable up")
    yield near, far
    for name in [near, far]:
        ip(f"netns delete {name}")


class Within(Program):
    def __init__(self, namespace, quern, **variables):
        super().__init__("ip", "")
        self.prefix, self.environment = (
            ["netns", "exec", namespace, quern.path],
            quern.environment | variables,
        )

    def start(self, *arguments, **options):
        return super().start(*self.prefix, *arguments, **options)


def test_beyond_loopback_a_worker_needs_a_token_and_tls_or_a_flag(quern, worker, hosts, model, certificate):
    near, far = hosts
    for options in [[], ["--token", "t"], certificate[1]]:
        assert "--insecure" in Within(far, quern).error("worker", "--host", "10.77.0.2", *options)
    bare = worker("--host", "10.77.0.2", "--insecure", under=["ip", "netns", "exec", far])
    command = ["run", model, "-p", "?", "--device", bare.name]
    assert "QUERN_REMOTE_INSECURE=1" in Within(near, quern).error(*command)
    assert Within(near, quern, QUERN_REMOTE_INSECURE="1")(*command) == "Yes€!"


def test_a_worker_that_is_cut_off_is_named_in_time(quern, worker, hosts, model, tiny, certificate):
    near, far = hosts
    lender = worker(
        "--host", "10.77.0.2", "--token", "t", *certificate[1], under=["ip", "netns", "exec", far]
    )
    client = Within(near, quern, QUERN_REMOTE_TOKEN="t", QUERN_REMOTE_CA=str(certificate[0]))
    running = client.start("bench", tiny, "-r", 100000, "--device", lender.name)
    assert running.stderr.readline().startswith(b"device: remote:10.77.0.2")
    ip(f"-n {far} link set cable down")
    start = time.monotonic()
    assert f"lost the worker {lender.name}: " in client.finish(running, 1)[1]
    assert time.monotonic() - start < 15
    ip(f"-n {far} link set cable up")
    ip(f"-n {near} neighbour flush all")
    assert client("run", model, "-p", "?", "--device", lender.name) == "Yes€!"
