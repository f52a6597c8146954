"""What holds for every command: help, exit statuses, spellings, paths and failures of the surroundings."""

import json
import os
import re
import resource
import shutil
import signal
import time

import pytest
from scripted_model import write_scripted

COMMANDS = ["run", "serve", "tokenize", "logits", "perplexity", "bench", "inspect", "devices", "convert"]


def limited(kind, size):
    return lambda: resource.setrlimit(kind, (size, size))


def test_version(quern):
    assert re.fullmatch(r"quern \d+\.\d+\.\d+\n", quern("--version"))


@pytest.mark.parametrize("command", COMMANDS)
def test_help(quern, command):
    assert f"\n  {command} " in quern("--help")
    assert f"Usage: quern {command}" in quern(command, "--help") == quern("help", command)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "command"),
        ("walk", "walk"),
        ("run -p x", "model"),
        ("run M", "-p"),
        ("run M M -p x", "not expected"),
        ("run M -m M -p x", "--model"),
        ("run M -p", "--prompt"),
        ("run M -p x -f x", "--file"),
        ("run M -p x --colour", "--colour"),
        ("run M -p x --raw --system x", "--raw"),
        ("run M -p x -fa", "no option -fa"),
        ("run M -p x -nkvo", "no option -nkvo"),
        ("run M -p x --lora-scaled a.gguf", "needs NAME:X"),
        ("bench M -sys x", "no option -sys"),
        ("run M -p x -n many", "many"),
        ("run M -p x -n 1.5", "1.5"),
        ("run M -p x -c 99999999999999999999", "-c"),
        ("run M -p x -b 0", "-b"),
        ("run M -p x -t 5000", "-t"),
        ("run M -p x --temp -1", "--temp"),
        ("run M -p x --temp nan", "--temp"),
        ("run M -p x --gpu-memory 6X", "--gpu-memory"),
        ("run M -p x --gpu-memory 0", "--gpu-memory"),
        ("run M -p x --top-p 1.1", "--top-p"),
        ("serve M --port 65536", "--port"),
        ("serve M -np 0", "--parallel"),
        ("serve M --cors example.org", "--cors"),
        ("serve M --api-key 100%", "--api-key"),
        ("logits M --tokens 1", "--output"),
        ("logits M -o x.npy", "--tokens"),
        ("logits M -o x.npy --tokens 1,,2", "--tokens"),
        ("logits M -o x.npy --tokens 1,-2", "-2"),
        ("perplexity M -p x -c 2", "-c"),
        ("bench M -o xml", "xml"),
        ("bench M -p 0 -n 0", "nothing"),
        ("bench M -r 0", "-r"),
        ("bench M -p 8 -n 0 -d 8 -c 15", "16"),
        ("convert M", "--output"),
        ("convert M -o x.gguf --type q9", "Q4_K_M"),
    ],
)
def test_wrong_usage(quern, model, tmp_path, line, named):
    words = [model if word == "M" else word for word in line.split()]
    assert named in quern.error(*words, status=2, cwd=tmp_path)
    assert not os.listdir(tmp_path)


def test_llama_cpps_spellings(quern, model):
    options = (
        "-n 9 -c 64 -b 2 -t 1 -ngl 99 -s 1 --temp 0.5 --top-k 5 --top-p 0.9 --min-p 0 --repeat-penalty 1.1"
    )
    output, diagnostics = quern.run("run", "-m", model, "-p", "?", *options.split())
    assert output == "Yes€!"
    assert "no GPU is in use" in diagnostics


@pytest.mark.parametrize("text", ["-hf", "-ngl", "--help", "-1", "[a,b]", "{}", "%%", "run"])
def test_a_value_may_look_like_anything(quern, model, text):
    assert quern("tokenize", "-p", text, model) == quern("tokenize", model, piped=text.encode())


def test_a_device_that_does_not_exist_is_a_failure(quern, model):
    assert "abacus" in quern.error("run", model, "-p", "?", "--device", "abacus")
    assert "device: reference" in quern.run("run", model, "-p", "?", "--device", "reference")[1]


def test_awkward_paths_another_folder_and_a_link_to_the_program(quern, model, tmp_path):
    folder = tmp_path / "мои 模型: a b"
    folder.mkdir()
    shutil.copy(model, folder / "модель 1.gguf")
    (folder / "質問.txt").write_text("?\n")
    (folder / "q").symlink_to(quern.path)
    quern.path = "./q"
    assert quern("run", "модель 1.gguf", "-f", "質問.txt", cwd=folder) == "Yes€!"


def test_a_name_that_is_not_utf8_still_gives_valid_json(quern, model, tmp_path):
    name = bytes(tmp_path) + b"/caf\xe9.gguf"
    os.symlink(model, name)
    report = json.loads(quern("bench", name, "-p", 1, "-n", 0, "-r", 1, "-o", "json"))
    assert report[0]["model_filename"].endswith("caf\ufffd.gguf")


@pytest.mark.parametrize(
    "line", ["--help", "run M -p a", "tokenize M -p a", "inspect M", "bench M -p 1 -n 0"]
)
def test_output_that_cannot_be_written_is_a_failure(quern, model, line):
    words = [model if word == "M" else word for word in line.split()]
    with open("/dev/full", "wb") as full:
        assert "No space left" in quern.error(*words, stdout=full)
    reader, writer = os.pipe()
    os.close(reader)
    assert "Broken pipe" in quern.error(*words, stdout=writer)
    os.close(writer)
    assert "standard output" in quern.error(*words, stdout=None, preexec_fn=lambda: os.close(1))


@pytest.mark.parametrize("line", ["convert --type q8_0", "logits --tokens 1,2,3,4,5"])
def test_a_failed_write_leaves_the_old_file_and_no_other(quern, model, tmp_path, line):
    (tmp_path / "out").write_text("precious")
    limit = limited(resource.RLIMIT_FSIZE, 4096)
    assert "too large" in quern.error(*line.split(), model, "-o", tmp_path / "out", preexec_fn=limit)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "precious")]


@pytest.mark.unsanitized("ASan needs terabytes of address space")
def test_out_of_memory_names_the_bytes(quern, model):
    limit = limited(resource.RLIMIT_AS, 512 << 20)
    message = quern.error("run", model, "-p", "?", "-t", 1, "-c", 1 << 20, preexec_fn=limit)
    needed = re.search(r"out of memory: ([\d,]+) bytes", message)
    assert int(needed[1].replace(",", "")) > 512 << 20


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_waiting_for_input_cancels_cleanly(quern, model, tmp_path, number):
    os.mkfifo(tmp_path / "pipe")
    process = quern.start("logits", model, "-f", "pipe", "-o", "out.npy", cwd=tmp_path)
    with open(tmp_path / "pipe", "w"):
        process.send_signal(number)
        assert "cancelled" in quern.finish(process, status=1)[1]
    assert os.listdir(tmp_path) == ["pipe"]


def test_a_file_cut_short_while_mapped_is_a_failure(quern, tmp_path):
    path = write_scripted(tmp_path / "model.gguf")
    mapped = quern.environment | {"QUERN_CPU_REPACK": "0"}
    process = quern.start("run", path, "-p", "a", "-c", 1 << 16, env=mapped)
    os.read(process.stdout.fileno(), 1)
    os.truncate(path, 0)
    assert "cut short" in quern.finish(process, status=1)[1]


def test_llama_cpps_long_names_with_one_dash(quern, model):
    assert quern("run", model, "-p", "?", "-no-cnv", "-r", "€", "-n9") == " Yes"
    assert "device: reference" in quern.run("run", model, "-p", "?", "-dev", "reference")[1]
    assert "prompt: 10 tokens" in quern.run("run", model, "-p", "?", "-sys", "abcd")[1]
    bench = ["bench", model, "-p", 8, "-n", 0, "-r", 1, "-o", "json"]
    assert json.loads(quern(*bench, "-ub", 2, "-b", 4))[0]["n_batch"] == 2


def test_a_second_ctrl_c_does_not_wait_for_the_step(quern, model, tmp_path):
    long_step = ["-p", "x" * 30000, "-b", 1 << 15, "--device", "reference"]
    process = quern.start("logits", model, *long_step, "-o", tmp_path / "out.npy")

    def ticks():
        with open(f"/proc/{process.pid}/stat") as status:
            return int(status.read().split()[13])

    while process.poll() is None and ticks() < 100:
        time.sleep(0.05)
    while process.poll() is None:
        process.send_signal(signal.SIGINT)
        time.sleep(0.1)
    assert "second Ctrl-C" in quern.finish(process, status=1)[1]
    assert not (tmp_path / "out.npy").exists()
