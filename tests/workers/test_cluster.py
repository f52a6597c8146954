"""Processes that mpirun starts together, on this machine."""

import os
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from program import Program
from scripted_model import write_scripted
from served import Served, wait_until

pytestmark = pytest.mark.unsanitized("Open MPI leaks")


class Cluster(Program):
    def __init__(self, quern, ranks):
        self.path, self.timeout, self.environment = "mpirun", quern.timeout, quern.environment
        options = "--allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader --mca pml ob1"
        self.launch = [*options.split(), "--mca", "oob_tcp_if_include", "lo", "-n", ranks, quern.path]

    def start(self, *arguments, **options):
        return super().start(*self.launch, *arguments, **options)


@pytest.fixture
def cluster(build, quern):
    if not (build / "lib/quern/quern-mpi.so").exists():
        pytest.skip("this build has no MPI plugin")
    return partial(Cluster, quern)


@pytest.fixture
def mpirun(cluster, quern):
    def start(ranks, *arguments, **variables):
        return cluster(ranks).start(*arguments, "-t", 1, env=quern.environment | variables)

    return start


def test_three_ranks_share_a_model(quern, mpirun, tiny, logits, tmp_path):
    tokens = list(range(300))
    words = ["logits", tiny, "--tokens", ",".join(map(str, tokens)), "-o", tmp_path / "shared.npy"]
    diagnostics = quern.finish(mpirun(3, *words))[1]
    assert "cluster: cpu,mpi:1,mpi:2" in diagnostics
    assert any((tmp_path / "cache/worker-weights-1").iterdir())
    assert np.array_equal(np.load(tmp_path / "shared.npy"), logits(tiny, tokens=tokens))


def test_only_the_first_rank_answers_unless_told_otherwise(quern, mpirun, model):
    assert quern.finish(mpirun(3, "run", model, "-p", "?"))[0].strip() == "Yes€!"
    assert quern.finish(mpirun(2, "run", model, "-p", "?", QUERN_MPI="0"))[0].count("Yes") == 2
    assert "absent.gguf" in quern.finish(mpirun(2, "run", "./absent.gguf", "-p", "?"), 1)[1]
    assert "outside a cluster" in quern.error("plan", model, "--device", "mpi:1")


def test_messages_of_any_length_arrive_whole(quern, mpirun, tiny, logits, tmp_path):
    """The logits of these tokens take two pieces and a part."""
    tokens = list(range(600)) * 2
    options = ["-b", len(tokens), "-c", len(tokens)]
    words = ["logits", tiny, "--tokens", ",".join(map(str, tokens)), "-o", tmp_path / "shared.npy", *options]
    quern.finish(mpirun(2, *words))
    assert np.array_equal(np.load(tmp_path / "shared.npy"), logits(tiny, *options, tokens=tokens))


def process_of_rank(job, rank):
    tasks = Path(f"/proc/{job.pid}/task").iterdir()
    children = [pid for task in tasks for pid in (task / "children").read_text().split()]
    setting = f"OMPI_COMM_WORLD_RANK={rank}\0".encode()
    [found] = [pid for pid in children if setting in Path(f"/proc/{pid}/environ").read_bytes()]
    return int(found)


def test_a_frozen_rank_is_named_in_time(quern, mpirun, tiny):
    job = mpirun(2, "bench", tiny, "-r", 100000)
    while not (line := job.stderr.readline()).startswith(b"device: "):
        assert line
    os.kill(process_of_rank(job, 1), signal.SIGSTOP)
    start = time.monotonic()
    assert "lost the worker mpi:1: " in quern.finish(job, 1)[1]
    assert time.monotonic() - start < 15


def test_a_server_outlives_a_rank_that_takes_no_message(cluster, tmp_path):
    """A prompt's step is too long for MPI to hold, so it is the sending that stalls."""
    with Served(cluster(2), write_scripted(tmp_path / "two.gguf", layers=2), "-c", 512) as server:
        assert server.complete("?").choices[0].text == " Yes€!"
        first, frozen = (process_of_rank(server.process, rank) for rank in range(2))
        os.kill(frozen, signal.SIGSTOP)
        request = "/v1/completions", {"prompt": "x" * 200}
        start = time.monotonic()
        assert "lost the worker mpi:1: " in server.error(*request, status=503)["message"]
        assert time.monotonic() - start < 15
        wait_until(lambda: "the cluster has lost a rank" in server.error(*request, status=503)["message"])
        os.kill(first, signal.SIGTERM)
        server.process.communicate(timeout=30)
