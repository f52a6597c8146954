"""The completions, in the real shells, and the man page, as man shows it."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from platforms import output_of

pytestmark = pytest.mark.unsanitized("it tests the generated text")


def need(program):
    if not shutil.which(program):
        pytest.skip(f"there is no {program}")


@pytest.fixture(scope="module")
def options(build):
    """Each command's, as its help lists them."""
    overview = output_of(build / "bin/quern", "--help").partition("Commands:\n")[2].partition("\n\n")[0]
    listed = {}
    for command in re.findall(r"^  (\w+)", overview, re.MULTILINE):
        names = re.findall(r"^  (-\S+)", output_of(build / "bin/quern", command, "--help"), re.MULTILINE)
        listed[command] = set(",".join(names).split(","))
    assert {"-p", "--prompt"} < listed["run"]
    return listed


class Terminal:
    """An interactive shell, in which Ctrl-D lists what Tab would offer."""

    def __init__(self, command, setup, folder):
        self.end, far = pty.openpty()
        variables = {"PATH": os.environ["PATH"], "HOME": str(folder.parent), "TERM": "dumb"}
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], far)
        self.shell = subprocess.Popen(["setsid", "--ctty", *command], cwd=folder, env=variables, **streams)
        os.close(far)
        self.type(f"{setup}\n")

    def type(self, keys):
        os.write(self.end, f"{keys}\x01\x0becho END$((1+1))\n".encode())
        shown = b""
        # Before its next prompt, the shell would not read Ctrl-D as a key.
        while not re.search(rb"END2.*PROMPT", shown, re.DOTALL):
            assert select.select([self.end], [], [], 60)[0], shown
            shown += os.read(self.end, 1 << 16)
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", " ", shown.decode())

    def offers(self, line):
        shown = self.type(f"{line}\x04").partition(line)[2].partition("\n")[2]
        return set(re.split("PROMPT|END2", shown)[0].split())

    def close(self):
        self.shell.kill()
        self.shell.wait()
        os.close(self.end)


SETUPS = {
    "bash": (
        ["bash", "--norc", "-i"],
        "PS1=PROMPT; . ../_quern; bind 'set page-completions off'; bind 'set completion-query-items 0'; "
        "bind '\\C-d:possible-completions'",
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        "PS1=PROMPT; LISTMAX=9999; fpath+=(~); autoload compinit; compinit -u -D; bindkey -e; "
        "zstyle '*' verbose no; unsetopt list_types always_last_prompt",
    ),
}


@pytest.fixture(scope="module", params=["bash", "zsh", "fish"])
def offers(request, build, tmp_path_factory):
    """offers(line): the words that the shell offers at its end."""
    shell, home = request.param, tmp_path_factory.mktemp("home")
    need(shell)
    (home / "_quern").write_text(output_of(build / "bin/quern", "completions", shell))
    work = home / "work"
    work.mkdir()
    for name in ["one.gguf", "other.gguf"]:
        (work / name).touch()

    def fish_offers(line):
        script = "source ../_quern; complete -C $argv[1]"
        variables = {"HOME": str(home), "PATH": f"{build}/bin:{os.environ['PATH']}"}
        lines = output_of("fish", "--no-config", "-c", script, line, cwd=work, env=variables)
        return {offer.partition("\t")[0] for offer in lines.splitlines()}

    if shell == "fish":
        yield fish_offers
        return
    terminal = Terminal(*SETUPS[shell], work)
    yield terminal.offers
    terminal.close()


def test_every_command_and_option_is_offered(offers, options):
    assert offers("quern ") >= set(options)
    for command, names in options.items():
        assert offers(f"quern {command} -") >= names, command
    assert "-ngl" in offers("quern run -")
    assert "--prompt" not in offers("quern devices -")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run o", "one.gguf other.gguf"),
        ("run -t 2 -f ", "one.gguf other.gguf"),
        ("transcribe model o", "one.gguf other.gguf"),
        ("run --threads ", ""),
        ("run -ctk ", "f16 q8_0"),
        ("transcribe --format ", "txt srt vtt json"),
        ("bench -o ", "md json csv"),
        ("embed --pooling ", "mean cls last"),
        ("convert --type ", "f16 q8_0 q4_0 q4_k_m"),
        ("completions ", "bash zsh fish"),
    ],
)
def test_values_are_offered(offers, line, words):
    assert offers(f"quern {line}") == set(words.split())


def test_another_shell_is_refused(quern):
    assert 'bash, zsh and fish, not "csh"' in quern.error("completions", "csh", status=2)


def test_the_man_page_has_every_option_and_no_fault(quern, options):
    need("man")
    command = ["man", "--warnings=w", "--local-file", "-"]
    variables = os.environ | {"MANWIDTH": "100", "LC_ALL": "C.UTF-8"}
    shown = subprocess.run(command, input=quern("manual"), capture_output=True, text=True, env=variables)
    assert (shown.returncode, shown.stderr) == (0, "")
    _, *parts = re.split(r"^   quern (\w+)", shown.stdout, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert set(sections) == set(options)
    for name, text in sections.items():
        assert set(re.findall(r"-[\w-]+", text)) >= options[name], name
