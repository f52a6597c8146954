"""The interactive chat, through a pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import signal
import termios

import pytest


class Terminal:
    def __init__(self, quern, *arguments):
        def attach():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        self.keyboard, screen = pty.openpty()
        modes = termios.tcgetattr(screen)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(screen, termios.TCSANOW, modes)
        streams = {"stdin": screen, "stdout": screen, "stderr": screen}
        self.process = quern.start("run", *arguments, **streams, start_new_session=True, preexec_fn=attach)
        os.close(screen)
        self.read_until(b"\n> ")

    def read_until(self, marker):
        seen = b""
        while marker not in seen:
            assert select.select([self.keyboard], [], [], 60)[0], seen
            seen += os.read(self.keyboard, 4096)
        return seen.decode().replace("\r", "")

    def type(self, keys, until=b"\n> "):
        os.write(self.keyboard, keys.encode())
        return self.read_until(until)

    def leave(self, keys):
        os.write(self.keyboard, keys.encode())
        return self.process.wait(60)


@pytest.fixture
def chat(quern, model):
    terminals = []

    def start(*options):
        terminals.append(Terminal(quern, model, *options))
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.keyboard)


def lengths(screen):
    """The prompt's tokens, and how many of them were cached."""
    found = re.search(r"prompt: (\d+) tokens(?:, (\d+) cached)?", screen)
    return int(found[1]), int(found[2] or 0)


def test_the_cache_is_kept_between_turns_until_cleared(chat):
    terminal = chat()
    first = terminal.type("one?\n")
    assert first.startswith("Yes€!\n")
    second = terminal.type("two?\n")
    assert second.startswith("Yes€!\n")
    assert lengths(second)[0] > lengths(second)[1] >= lengths(first)[0]
    terminal.type("/clear\n")
    assert lengths(terminal.type("six?\n"))[0] == lengths(first)[0]
    assert terminal.leave("/exit\n") == 0


def test_ctrl_c_stops_the_reply_and_the_chat_goes_on(chat):
    terminal = chat("-c", 1 << 16)
    terminal.type("a\n", until=b"baba")
    assert "is full" not in terminal.type("\x03")
    assert terminal.type("?\n").startswith("Yes€!\n")
    assert terminal.leave("\x04") == 0


def test_ctrl_c_at_the_prompt_leaves_the_second_time(chat):
    terminal = chat()
    assert "again" in terminal.type("\x03")
    assert terminal.leave("\x03") == 0


def test_a_request_to_terminate_ends_the_chat(chat):
    terminal = chat()
    terminal.process.terminate()
    assert terminal.process.wait(60) == 1


def test_a_full_context_forgets_the_oldest_exchanges(chat):
    terminal = chat("-c", 64)
    screens = [terminal.type(f"question {number}?\n") for number in range(6)]
    assert all("Yes€!\n" in screen for screen in screens)
    assert "forgotten" not in screens[1] and "forgotten" in screens[-1]
    assert "is full" in terminal.type("a\n")
    assert "Yes€!\n" in terminal.type("?\n")


def test_a_message_that_cannot_fit_costs_nothing(chat):
    terminal = chat("-c", 64)
    first = lengths(terminal.type("one?\n"))[0]
    assert "holds 64" in terminal.type("x" * 100 + "\n")
    assert "4095" in terminal.type("x" * 5000 + "\n")
    assert lengths(terminal.type("two?\n"))[1] >= first


def test_a_backslash_continues_the_line(chat):
    terminal = chat("--raw")
    assert lengths(terminal.type("x\\\ny?\n"))[0] == lengths(terminal.type("x-y?\n"))[0]


def test_a_pasted_paragraph_is_one_message(chat):
    terminal = chat("--raw")
    expected = lengths(terminal.type("x-y-z?\n"))[0]
    assert lengths(terminal.type("x\ny\nz?\n"))[0] == expected
    os.write(terminal.keyboard, b"x\ny\nz")
    assert not select.select([terminal.keyboard], [], [], 0.3)[0], "the last line is not finished"
    assert lengths(terminal.type("?\n"))[0] == expected
    assert "Yes€!" in terminal.type("?\n\x04", until=b"reply")
    assert terminal.process.wait(60) == 0
