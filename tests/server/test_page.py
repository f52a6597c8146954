"""The chat page in Chromium, with the server behind it."""

import itertools

import numpy as np
import pytest
from chromium import start_chromium
from scripted_model import EOS, byte_ids, next_logits, write_scripted
from served import wait_until

ENTER, ESCAPE = "\ue007", "\ue00c"


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(found => found.textContent);"
        return self.browser.execute_script(script, selector)

    def send(self, text):
        wait_until(self.find("#message").is_enabled)
        self.find("#message").send_keys(text, ENTER)

    def say(self, text):
        replies = len(self.texts(".assistant"))
        self.send(text)
        wait_until(lambda: self.texts(".assistant[aria-busy=false]")[replies:] or self.texts(".error"))
        return [*self.texts(".assistant"), *self.texts(".error")][-1]


@pytest.fixture(scope="module")
def page():
    with start_chromium() as browser:
        yield Page(browser)


def test_a_chat_behind_a_key_in_which_text_stays_text(page, serve, tmp_path):
    markup, logits = "<img src=x>", next_logits()
    for token, following in itertools.pairwise([*byte_ids("!" + markup), EOS]):
        logits[token] = np.where(np.arange(len(logits)) == following, 30, -30)
    model = write_scripted(tmp_path / "<u>m.gguf", logits=logits)
    with serve(model, "--api-key", "sesame", "-c", 64, key="sesame") as server:
        page.browser.get(server.url)
        wait_until(page.find("#key").is_displayed)
        page.find("#key").send_keys("sesam", ENTER)
        assert wait_until(lambda: page.texts(".error b")) == ["Wrong key"]
        page.find("#key").send_keys("e", ENTER)
        assert page.say("<i>Hi</i>!") == markup and page.texts("#served b") == ["<u>m.gguf"]
        assert page.texts(".user") == ["<i>Hi</i>!"] and page.texts("#conversation p *") == []
        assert "never leave" not in page.find("body").text and not page.find("#source").is_displayed()

        page.find("#served-temperature").send_keys("0")
        assert set(page.say("z")) == {"1"} and "context is full" in page.find("#chat-notes").text
        assert page.say("z").startswith("The conversation is too long")


def test_stopping_a_reply_frees_its_slot(page, serve, model):
    with serve(model, "-c", 200_000, "-np", 1) as server:
        page.browser.get(server.url)
        page.send("a")
        wait_until(lambda: page.texts(".assistant")[0].startswith("baba"))
        page.find("#message").send_keys(ESCAPE)
        server.wait_for(running_jobs=0, queue_length=0)
        page.find("#new-chat").click()
        assert page.say("?") == "Yes€!" and "wrote 6" in page.find("#chat-detail").text
