"""Processes that mpirun starts together, on this machine."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.unsanitized("Open MPI leaks")


@pytest.fixture
def mpirun(build, quern):
    if not (build / "lib/quern/quern-mpi.so").exists():
        pytest.skip("this build has no MPI plugin")
    options = "--allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader --mca pml ob1"
    options += " --mca oob_tcp_if_include lo"

    def start(ranks, *arguments, **variables):
        words = ["mpirun", *options.split(), "-n", ranks, quern.path, *arguments, "-t", 1]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(list(map(str, words)), env=quern.environment | variables, **pipes)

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
