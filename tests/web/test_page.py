"""The page, as a user drives it."""

import itertools
import shutil
import threading

import numpy as np
import pytest
from mock_hub import Reply
from recordings import ffmpeg, spoken, wav_bytes
from scripted_model import EOS, byte_ids, next_logits, write_scripted

ENTER, ESCAPE, RIGHT = "\ue007", "\ue00c", "\ue014"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Why is the sky blue?"
SENTENCE = "Thank you very much for your help."


@pytest.fixture
def page(open_tab):
    return open_tab(isolated=False, path="/", build="single")


def set_up(page, **fields):
    page.find("summary").click()
    for name, value in fields.items():
        page.find(f"#{name}").send_keys(str(value))


def drop(page, *files, at="body"):
    """As the browser does when files come from another window."""
    place = page.find(at).rect
    data = {"items": [], "files": [str(file) for file in files], "dragOperationsMask": 1}
    for step in ["dragEnter", "dragOver", "drop"]:
        event = {"type": step, "x": place["x"] + 40, "y": place["y"] + 20, "data": data}
        page.browser.execute_cdp_cmd("Input.dispatchDragEvent", event)


def say(page, text):
    replies = len(page.texts(".assistant"))
    page.find("#message").send_keys(text, ENTER)
    page.wait(lambda: page.texts(".assistant[aria-busy=false]")[replies:] or page.texts(".error"))
    assert page.texts(".error") == []
    return page.texts(".assistant")[-1]


def copy_of(folder, tmp_path):
    """Without links, which a browser leaves out of a folder."""
    return shutil.copytree(folder, tmp_path / "copy")


@pytest.fixture(scope="module")
def native_answer(native, smollm2):
    """Unquantised, since variants round 8-bit activations differently, which can tip a close choice."""
    return native("run", smollm2, "-p", QUESTION, "--temp", 0, "-c", 64).removesuffix("\n")


@pytest.mark.parametrize("isolated", [True, False])
def test_smollm2_says_what_the_native_build_says(open_tab, hub, smollm2, native_answer, tmp_path, isolated):
    page = open_tab(isolated, path="/", build="threads" if isolated else "single")
    set_up(page, temperature=0, context=64, threads=2, hub=hub.url)
    if isolated:
        hub.publish(SMOLLM2, {path.name: path for path in smollm2.iterdir() if path.is_file()})
        page.find("#source").send_keys(SMOLLM2, ENTER)
    else:
        drop(page, copy_of(smollm2, tmp_path))
    assert ("CPU, 2 threads" if isolated else "CPU, 1 thread") in page.wait_for("#loaded li")
    assert ("without COOP and COEP" in page.find("#backend").text) != isolated
    assert say(page, QUESTION) == native_answer and len(native_answer.split()) > 15
    assert float(page.find("#speed").text) > 0
    assert "context is full" in page.find("#chat-notes").text


def test_a_models_text_stays_text(page, tmp_path):
    markup, logits = "<img src=x>", next_logits()
    for token, following in itertools.pairwise([*byte_ids("!" + markup), EOS]):
        logits[token] = np.where(np.arange(len(logits)) == following, 30, -30)
    drop(page, write_scripted(tmp_path / "<u>m.gguf", logits=logits))
    assert page.wait_for("#loaded b") == "<u>m.gguf"
    assert say(page, "<i>Hi</i>!") == markup
    assert page.texts(".user") == ["<i>Hi</i>!"] and page.texts("#conversation p *") == []


def test_speed_is_live_and_a_reply_can_be_stopped(page, scripted):
    page.before_worker(
        "const post = postMessage; self.postMessage = message => {"
        "for (const end = performance.now() + 10; message.token && performance.now() < end;);"
        "post(message); };"
    )
    page.find("#model-files").send_keys(str(scripted))
    page.wait_for("#loaded li")
    page.find("#message").send_keys("a", ENTER)
    page.wait(lambda: page.find("#speed").text != "–")
    assert 0 < float(page.find("#speed").text) < 200 and page.find("#stop").is_displayed()
    page.find("#message").send_keys(ESCAPE)
    assert page.wait_for(".assistant[aria-busy=false]").startswith("baba")
    assert say(page, "?") == "Yes€!"

    page.find("#tests-tab").click()
    page.find("#run-benchmark").click()
    assert float(page.wait_for("#benchmark b").replace(",", "")) > 0


def test_a_dropped_recording_is_transcribed(open_tab, whisper_tiny, tmp_path):
    page = open_tab(path="/", build="threads")
    speech = spoken(SENTENCE)
    # The speech is in the second channel alone, at another rate than the model's.
    recording = tmp_path / "talk.flac"
    recording.write_bytes(ffmpeg(wav_bytes(np.stack([0 * speech, speech], 1), 16000), "-ar 44100 -f flac"))
    set_up(page, threads=2)
    drop(page, recording)
    assert "pick a speech model" in page.wait_for("#speech-notes p")
    drop(page, copy_of(whisper_tiny, tmp_path))
    page.wait_for("#speech-detail:not(:empty)")
    assert page.texts("#transcript span") == [SENTENCE]

    (tmp_path / "noise.mp3").write_bytes(b"not audio")
    drop(page, tmp_path / "noise.mp3")
    assert "cannot decode noise.mp3" in page.wait_for("#speech-notes .error")


def test_the_conformance_suite_passes_on_wasm(open_tab):
    page = open_tab(path="/", build="threads")
    set_up(page, threads=2)
    page.find("#chat-tab").send_keys(RIGHT, RIGHT)
    page.find("#run-check").click()
    page.wait(lambda: page.texts("#check b, .error"), seconds=300)
    assert page.texts(".error") == []
    passed, failed, skipped = map(int, page.texts("#check b"))
    assert passed > 500 and failed == skipped == 0, page.find("#tests").text


def test_a_download_shows_progress_and_can_be_removed(page, hub, scripted):
    release = threading.Event()
    held = Reply(body=scripted.read_bytes(), stop_after=1_000_000, hold=release)
    hub.publish("owner/name", {"m-F32.gguf": scripted})
    hub.tamper = lambda request, reply: request.at_storage and held
    set_up(page, hub=hub.url)
    page.find("#source").send_keys("owner/name:F32", ENTER)
    page.wait(lambda: "of 4 MB" in page.find("#load-progress").text)
    assert 0 < page.find("#load-progress progress").get_property("value") < 0.3
    release.set()
    page.wait_for("#loaded li")
    page.find("#cache-details summary").click()
    assert page.wait_for("#cache b") == "owner/name"
    page.run("document.querySelector('#cache button').click();")
    assert page.wait_for("#cache .quiet") == "None yet."


def error_of(page, place="#load-notes"):
    text = page.wait_for(f"{place} .error")
    assert page.find(f"{place} .error").is_displayed() and "/mounted" not in text
    return text


def test_a_wrong_file(page, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a model, but long enough to hold a header.")
    drop(page, tmp_path / "notes.txt")
    message = error_of(page)
    assert message.startswith("This file cannot be used") and "notes.txt" in message and "GGUF" in message


def test_a_failed_download(page, hub):
    hub.tamper = lambda request, reply: Reply(503)
    set_up(page, hub=hub.url)
    page.find("#suggestions button").click()
    message = error_of(page)
    assert message.startswith("The download failed") and "HTTP 503" in message


def test_no_webgpu(page):
    page.wait_for("#backend b")
    page.before_worker("delete WorkerNavigator.prototype.gpu;")
    page.find("#device").send_keys("W")
    assert "this browser has no WebGPU" in error_of(page, "#backend-notes")


def test_out_of_memory(page, scripted):
    # Past what memory64 allows too.
    set_up(page, context=16_000_000)
    drop(page, scripted)
    assert error_of(page).startswith("Out of memory")


def test_the_page_fits_a_phone(page):
    metrics = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    try:
        for name in ["chat", "speech", "tests"]:
            page.find(f"#{name}-tab").click()
            assert (
                page.run(
                    "const {scrollWidth, clientWidth} = document.documentElement;"
                    "return scrollWidth - clientWidth;"
                )
                == 0
            )
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
