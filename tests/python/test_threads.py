"""The GIL, Ctrl-C, threads, forks and exits. Times are CPU time, which a busy machine leaves alone."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mock_hub import SETTINGS, MockHub
from recordings import spoken

# They come with interrupted work, and pytest's main process could not import their class.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WORDS = "The weather is very nice today."
COUNTING = "1, 2, 3, 4, 5, 6, 7,"  # which the model goes on with until its context is full
# Each of the long calls takes ten times this, or more.
PROMPT_SECONDS = 2.5


class CtrlC(BaseException):
    """In place of KeyboardInterrupt, of which a stray one would end pytest."""


@contextlib.contextmanager
def in_the_background(step):
    """Repeats `step` in a thread each millisecond, until it gives True."""
    done = threading.Event()

    def repeat():
        while not done.wait(0.001) and not step():
            pass

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def promptly():
    start = time.process_time()
    yield
    assert time.process_time() - start < PROMPT_SECONDS


def after_some_work():
    start = time.process_time()
    return lambda: time.process_time() - start > 0.2


def interrupt(call, is_due=None):
    def handle(*_):
        raise CtrlC

    is_due = is_due or after_some_work()
    before = signal.signal(signal.SIGINT, handle)
    try:
        with (
            promptly(),
            in_the_background(lambda: is_due() and not os.kill(os.getpid(), signal.SIGINT)),
            pytest.raises(CtrlC) as raised,
        ):
            call()
    finally:
        signal.signal(signal.SIGINT, before)
    return raised  # with its frames, as an interactive session keeps them


@pytest.fixture
def work(quern, speaker, encoder, whisper, smollm2):
    """Calls that take about a quarter of a second times `size`."""
    speech = np.concatenate([spoken(WORDS), np.zeros(8000, np.float32)])
    return {
        "prompt": lambda size: speaker.complete([size + 100] * 80 * size, max_tokens=1).text,
        "generation": lambda size: speaker.complete(COUNTING, max_tokens=20 * size, temperature=0).text,
        "logits": lambda size: speaker.logits([5] * 80 * size),
        "embedding": lambda size: encoder.embed([WORDS * 20] * 8 * size),
        "transcription": lambda size: whisper.transcribe(np.tile(speech, 5 * size - 4), sample_rate=16000),
        "loading": lambda size: quern.TextModel(f"{smollm2}:{'q8_0' if size == 1 else 'q4_k_m'}", threads=1),
    }


KINDS = ["prompt", "generation", "logits", "embedding", "transcription", "loading"]


@pytest.mark.parametrize("kind", KINDS)
def test_ctrl_c_stops_a_call_and_the_next_lets_other_threads_run(work, kind):
    kept = interrupt(lambda: work[kind](100))
    ticks = []
    with promptly(), in_the_background(lambda: ticks.append(1)):
        start = time.process_time()
        work[kind](1)
        # A call that kept the GIL would give it up only for its reports, 20 times a second.
        assert len(ticks) / (time.process_time() - start) > 100
    assert kept.type is CtrlC


def test_ctrl_c_stops_a_stalled_download(quern, scripted_path, tmp_path, monkeypatch):
    stall, stalled = threading.Event(), threading.Event()

    def tamper(request, reply):
        if request.at_storage and not stall.is_set():
            reply.stop_after, reply.hold = 100_000, stall
            stalled.set()

    with MockHub() as hub:
        hub.publish("owner/name", {"model.gguf": scripted_path})
        hub.tamper = tamper
        for name in filter(SETTINGS.match, list(os.environ)):
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        interrupt(lambda: quern.TextModel("owner/name"), lambda: stalled.is_set() and not time.sleep(0.2))
        assert not list(tmp_path.rglob("model.gguf"))
        stall.set()
        progress = []
        assert quern.TextModel("owner/name", on_progress=progress.append).chat("?").text == "Yes€!"
    size = scripted_path.stat().st_size
    assert quern.Progress("model.gguf", size, size) in progress


@pytest.mark.parametrize("way", ["break", "drop", "close"])
def test_an_abandoned_reply_frees_its_slot(speaker, way):
    reply = speaker.complete(COUNTING, temperature=0)
    if way == "break":
        for _ in reply:
            break
    elif way == "close":
        reply.close()
    else:
        del reply
    with promptly():
        assert speaker.complete(COUNTING, temperature=0, max_tokens=2).text == " 8"


def test_closing_stops_another_threads_call(quern, smollm2):
    model = quern.TextModel(smollm2, threads=1)
    with promptly(), ThreadPoolExecutor() as pool:
        calls = [pool.submit(model.logits, [5] * 8000), pool.submit(lambda: model.complete([5] * 8000).text)]
        is_due = after_some_work()
        while not is_due():
            time.sleep(0.01)
        model.close()
        assert [call.exception().code for call in calls] == ["cancelled"] * 2


def test_a_callbacks_exception_comes_out(whisper):
    with pytest.raises(ZeroDivisionError):
        whisper.transcribe(spoken(WORDS), sample_rate=16000, language="en", on_segment=lambda _: 1 / 0)


def test_threads_share_models(quern, scripted_path, encoder):
    model = quern.TextModel(scripted_path, parallel=3, threads=1)

    def ask(seed):
        text = model.complete("0", seed=seed, max_tokens=30).text
        return text, model.logits(text).tobytes(), encoder.embed(text).tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(24))) == list(map(ask, range(24)))
        one = model.complete("a", max_tokens=300)
        assert set(pool.map(lambda _: one.text, range(8))) == {"ba" * 150}


FORK = """
import os, sys, quern
model = quern.TextModel(sys.argv[1], threads=2)
reply = model.complete("a")
if os.fork() == 0:
    try:
        model.chat("?")
    except quern.QuernError as error:
        print(error, quern.TextModel(sys.argv[1], threads=2).chat("?").text)
    sys.exit()
reply.close()
print(os.wait()[1], model.chat("?").text)
"""

DAEMONS = """
import sys, threading, time, quern
model = quern.TextModel(sys.argv[1], threads=1, parallel=2)
def repeat(call):
    while True:
        call()
for call in lambda: model.logits("a" * 300), lambda: model.complete("a").text, lambda: model.tokenize("a"):
    threading.Thread(target=repeat, args=[call], daemon=True).start()
unread = model.complete("a")
time.sleep(0.1)
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)
sys.slow = Slow()  # so that each thread asks for the GIL while Python ends
"""


def run(venv, script, *arguments):
    command = [venv / "bin/python", "-W", "ignore::DeprecationWarning", "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_forked_child_is_told_to_load_its_own(venv, scripted_path):
    assert run(venv, FORK, scripted_path).endswith("load it here Yes€!\n0 Yes€!\n")


def test_python_ends_quietly_while_daemon_threads_work(venv, scripted_path):
    assert run(venv, DAEMONS, scripted_path) == ""
