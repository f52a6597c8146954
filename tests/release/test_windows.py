"""An installation for Windows, under Wine. scripts/test-release runs these.

Programs, models and inputs all lie in folders whose names the code page cannot spell.
"""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import shlex
import shutil
import signal
import struct
import termios
import time
from pathlib import Path

import numpy as np
import pytest
from mock_hub import MockHub
from PIL import Image
from platforms import WINDOWS, Under, output_of
from recordings import ffmpeg, spoken, wav_bytes
from scripted_model import SPACE, byte_ids, write_scripted
from served import Served
from wine import VARIABLES, screen, windows_name, wine_running

ROOT = Path(__file__).resolve().parents[2]
LAVAPIPE = ROOT / "build/vulkan/share/vulkan/icd.d/lvp_icd.x86_64.json"
IS_ARCHIVE = "QUERN_ARCHIVE" in os.environ
archive_only = pytest.mark.skipif(not IS_ARCHIVE, reason="the short build leaves that out")

MODEL = "модель 模型.gguf"
QUESTION = "Привет, 世界 🙂?"
ANSWER = "Yes€!"
SENTENCE = "Thank you very much for your help."
SYSTEMS_OWN = {
    "advapi32",
    "bcrypt",
    "crypt32",
    "kernel32",
    "msvcrt",
    "shell32",
    "shlwapi",
    "user32",
    "ws2_32",
}


@pytest.fixture(scope="module")
def tree(build, tmp_path_factory):
    if not (build / WINDOWS.program).exists():
        pytest.skip("this is no build for Windows: run scripts/test-release windows-short")
    with (
        screen() if IS_ARCHIVE else contextlib.nullcontext("") as display,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("DISPLAY", display)
        with wine_running():
            yield shutil.copytree(build, tmp_path_factory.mktemp("windows") / "программы и プログラム")


@pytest.fixture
def work(tree, model, tmp_path, monkeypatch):
    """The working directory, which holds MODEL."""
    folder = tmp_path / "работа と 仕事"
    folder.mkdir()
    shutil.copy(model, folder / MODEL)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def quern(tree, work):
    program = Under(
        ["wine"], tree / WINDOWS.program, windows_name(work / "хаб"), timeout=600 if IS_ARCHIVE else 120
    )
    program.environment |= VARIABLES | {"QUERN_CACHE": windows_name(work / "кэш")}
    return program


def compile_c(source, output, *options):
    output_of(WINDOWS.tool("gcc"), "-xc", "-", "-xnone", *options, "-o", output, input=source)


def plugins_seen(quern):
    plugins = json.loads(quern("devices", "--json"))["plugins"]
    return {re.search(r"quern-([\w-]+)\.dll$", plugin["path"])[1]: plugin for plugin in plugins}


def test_the_files_need_only_each_other_and_windows(tree):
    carried = {file.stem.lower() for file in tree.glob("bin/*.dll")}
    for file in [tree / WINDOWS.program, *tree.rglob("*.dll")]:
        needs = re.findall(r"DLL Name: (.*)\.dll", output_of(WINDOWS.tool("objdump"), "-p", file), re.I)
        assert needs and {name.lower() for name in needs} <= carried | SYSTEMS_OWN, file
    for package in ["curl", "libsndfile", "libsoxr", "mpg123", "mingw-w64-common", "nlohmann-json3-dev"]:
        assert (tree / "share/doc/quern/licences" / package / "copyright").exists()
    assert (tree / "share/doc/quern/licences/libsoxr/LGPL-2.1").exists()


def test_only_the_interfaces_are_exported(tree):
    def exports(file):
        table = output_of(WINDOWS.tool("objdump"), "-p", file).partition("[Ordinal/Name Pointer] Table")[2]
        return set(re.findall(r"\] (\S+)", table.partition("\n\n")[0]))

    headers = "".join(header.read_text() for header in tree.glob("include/quern/*.h"))
    assert exports(tree / WINDOWS.library) == set(re.findall(r"^QUERN_API [^(]*\b(\w+)\(", headers, re.M))
    assert {frozenset(exports(file)) for file in WINDOWS.plugins_in(tree).values()} == {
        frozenset(["quern_plugin_entry"])
    }


@pytest.mark.skipif(IS_ARCHIVE, reason="the archive has no symbols")
def test_no_thread_sleeps_on_an_atomic(tree):
    """libstdc++ 12 can miss a notification here: in atomic::wait, and so in a latch or a semaphore."""
    for file in [tree / WINDOWS.program, tree / WINDOWS.library, *WINDOWS.plugins_in(tree).values()]:
        symbols = output_of(WINDOWS.tool("nm"), file)
        assert ("_ZNSt" in symbols, "__waiter_pool" in symbols) == (True, False), file


@pytest.mark.parametrize("variant", ["baseline", "avx2", "avxvnni", "avx512bw", "avx512", "amx"])
def test_check_passes(quern, variant):
    if not IS_ARCHIVE and variant != "avx2":
        pytest.skip("the short build has only avx2")
    quern.environment["QUERN_CPU_VARIANT"] = variant
    plugin = plugins_seen(quern)[f"cpu-{variant}"]
    if re.match("the (processor lacks|operating system has not)", plugin["reason"]):
        pytest.skip(plugin["reason"])
    for part in [[]] if IS_ARCHIVE else [["--op", "softmax"], ["--op", "rms_norm"]]:
        assert variant in quern("check", "--device", "cpu", "-t", 2, *part)


def test_run_takes_any_letters_and_every_form_of_path(quern, work):
    absolute = windows_name(work / MODEL)
    for name in [MODEL, absolute, f"{absolute}:q8_0", absolute.replace("\\", "/"), f"\\\\?\\{absolute}"]:
        assert quern("run", name, "-p", QUESTION, "-c", 64, "-t", 2) == ANSWER
    assert "нет 無.gguf" in quern.error("run", "нет 無.gguf", "-p", "?")
    assert "нет 無.txt: File not found" in quern.error("run", MODEL, "-f", "нет 無.txt")


def test_text_passes_unchanged(quern, work):
    text = 'я"語\\🙂\r\n\x1a\n?'  # in text mode, 1A would end the input
    expected = json.dumps([SPACE, *byte_ids(text)], separators=(",", ":")) + "\n"
    (work / "текст 文.txt").write_bytes(text.encode())
    for output in [
        quern("tokenize", MODEL, "-p", text),
        quern("tokenize", MODEL, "-f", "текст 文.txt"),
        quern("tokenize", MODEL, piped=text.encode()),
    ]:
        assert output.replace(" ", "") == expected


def test_a_template_may_use_every_code_for_the_date(quern, work):
    pattern = "%-d %e %F %b %q"
    write_scripted(work / "dated.gguf", template=f"{{{{ raise_exception(strftime_now('{pattern}')) }}}}")
    before = time.strftime(pattern)
    error = quern.error("run", "dated.gguf", "-p", "?")
    assert before in error or time.strftime(pattern) in error


def test_files_are_replaced_whole(quern, work):
    (work / "копия 写.gguf").write_text("old")
    quern("convert", MODEL, "-o", "копия 写.gguf", "--type", "q8_0")
    assert quern("run", "копия 写.gguf", "-p", "?", "-c", 64) == ANSWER
    quern("logits", MODEL, "--tokens", "1,2", "-o", "NUL")
    (work / "папка").mkdir()
    assert "папка: it is a folder" in quern.error("logits", MODEL, "--tokens", "1,2", "-o", "папка")
    original = (work / MODEL).read_bytes()
    quern.error("convert", MODEL, "-o", windows_name(work / MODEL), "--type", "q8_0", status=2)
    assert (work / MODEL).read_bytes() == original
    assert {path.name for path in work.iterdir()} == {MODEL, "копия 写.gguf", "папка"}


def test_serve(quern, work):
    with Served(quern, windows_name(work / MODEL), "-c", 256) as served:
        assert served.name == MODEL
        assert served.chat(QUESTION).choices[0].message.content == ANSWER
        assert (
            "".join(part.choices[0].delta.content or "" for part in served.chat("?", stream=True)) == ANSWER
        )
        # The patterns that read this header recurse for each character.
        assert served.ask("/health", headers={"Range": "bytes=" + "1-2," * 1900 + "1-2"}).status == 200
        assert "choose another --port" in quern.error("serve", MODEL, "--port", served.port)
        served.process.send_signal(signal.SIGINT)  # which Wine turns into Ctrl-C
        served.finish()


def test_a_console_has_every_letter_and_ctrl_c(quern):
    keyboard, console = pty.openpty()
    fcntl.ioctl(console, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))

    def attach():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    def type_until(keys, wanted):
        # Wine takes the terminal over when the program first reads from it.
        while keys and termios.tcgetattr(console)[3] & termios.ICANON and process.poll() is None:
            time.sleep(0.01)
        os.write(keyboard, keys.encode())
        seen = b""
        while not re.search(wanted, re.sub(r"\x1b\[[\d;?]*\w|\s", "", seen.decode(errors="ignore"))):
            assert select.select([keyboard], [], [], 60)[0], seen
            seen += os.read(keyboard, 4096)

    streams = dict.fromkeys(["stdin", "stdout", "stderr"], console)
    process = quern.start("run", MODEL, "-t", 1, **streams, start_new_session=True, preexec_fn=attach)
    try:
        type_until("", "Ctrl-ZEnterleaves.>")
        # As on Linux: each of these letters is two bytes, and so two tokens.
        type_until("яя?\r", f"{ANSWER}.*prompt:8tokens.*>")
        type_until("a\r", "baba")
        type_until("\x03", ">")
        os.write(keyboard, b"/exit\r")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(console)
        os.close(keyboard)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("запись 録音.wav", "-f wav -ar 44100 -ac 2"),
        *(
            pytest.param(name, options, marks=archive_only)
            for name, options in {
                "-": "-f flac",
                "clip.ogg": "-f ogg -c:a libvorbis",
                "clip.opus": "-f ogg -c:a libopus",
                "clip.mp3": "-f mp3 -ar 44100",
            }.items()
        ),
    ],
)
def test_transcribe(quern, work, whisper_tiny, name, options):
    data = ffmpeg(wav_bytes(spoken(SENTENCE), 16000), options)
    (work / name).write_bytes(data)
    (work / "шёпот").symlink_to(whisper_tiny)
    piped = data if name == "-" else None
    quern("transcribe", "шёпот", name, "--language", "en", "-o", "текст 文.txt", piped=piped)
    assert re.findall(r"\w+", (work / "текст 文.txt").read_text()) == re.findall(r"\w+", SENTENCE)


@archive_only
def test_jpeg_and_png_give_the_same_pixels(quern, work, resnet18):
    Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 50).convert("RGB").save(work / "фото.jpg")
    Image.open(work / "фото.jpg").save(work / "写真.png")
    (work / "labels").write_text("".join(f"{number}\n" for number in range(1000)))
    quern(
        "classify",
        windows_name(resnet18),
        "фото.jpg",
        "写真.png",
        "--labels",
        "labels",
        "--logits",
        "out.npy",
    )
    first, second = np.load(work / "out.npy")
    assert first.std() > 0.5 and np.array_equal(first, second)


def test_a_download_is_checked_resumed_and_kept(quern, work):
    def run(**options):
        return quern.run("run", "owner/name", "-p", "?", "-c", 64, **options)

    def tamper(change):
        hub.tamper = lambda request, reply: change(reply) if request.at_storage else None

    with MockHub() as hub:
        hub.publish("owner/name", {"name-Q8_0.gguf": work / MODEL})
        quern.environment = hub.environment(windows_name(work / "дом 家")) | VARIABLES
        tamper(lambda reply: setattr(reply, "body", reply.body[::-1]))
        assert "checksum" in run(status=1)[1]
        tamper(lambda reply: setattr(reply, "stop_after", 100_000 if reply.status == 200 else None))
        assert run()[0] == ANSWER
        assert hub.requests[-1].headers["range"] == "bytes=100000-"
    quern.environment["HF_HUB_OFFLINE"] = "1"
    assert run()[0] == ANSWER
    [kept] = work.glob("дом 家/hub/models--owner--name/snapshots/*/*")
    assert kept.read_bytes() == (work / MODEL).read_bytes()


def test_nothing_is_loaded_from_the_working_directory(quern, tree, work):
    (work / "quern").mkdir()
    for folder in [work, work / "quern"]:
        shutil.copy(WINDOWS.plugins_in(tree)["reference"], folder / "quern-decoy.dll")
    seen = plugins_seen(quern)
    assert set(seen) == set(WINDOWS.plugins_in(tree))
    assert seen["reference"]["path"] == windows_name(WINDOWS.plugins_in(tree)["reference"])

    (work / "плагины").mkdir()
    compile_c("int helper(void) { return 1; }", "helper.dll", "-shared")
    source = (
        ROOT / "examples/backend/example.c"
    ).read_text() + "int helper(void); int use(void) { return helper(); }"
    compile_c(source, "плагины/quern-example.dll", "-shared", f"-I{tree}/include", "helper.dll")
    quern.environment["QUERN_BACKEND_PATH"] = f"плагины;{windows_name(tree / 'bin/quern')}"
    quern.environment["WINEPATH"] = windows_name(work)  # PATH
    assert "needs a DLL that is neither beside it" in plugins_seen(quern)["example"]["reason"]
    for folder in [work / "плагины", tree / "bin"]:
        copy = Path(shutil.copy("helper.dll", folder))
        assert plugins_seen(quern)["example"]["loaded"]
        copy.unlink()


def test_a_host_program_needs_no_manifest(tree, work):
    environment = os.environ | VARIABLES | {"WINEPATH": windows_name(tree / "bin")}
    environment |= {"PKG_CONFIG_PATH": str(tree / "lib/pkgconfig")}
    # It escapes each byte of a letter on its own.
    flags = output_of("pkg-config", "--cflags", "--libs", "quern", env=environment, errors="surrogateescape")
    source = f"""
        #include <windows.h>
        #define main complete
        #include "{ROOT}/tests/api/consumer/complete.c"
        #undef main
        char* words[] = {{"", "{MODEL}", "{QUESTION}"}};
        int main(void) {{ return GetACP() == CP_UTF8 || complete(3, words); }}
    """
    compile_c(source, "host.exe", *shlex.split(flags))
    assert output_of("wine", "host.exe", env=environment) == f" {ANSWER}"


def test_a_c_program_builds_by_cmake(tree, work):
    options = ["-DCMAKE_SYSTEM_NAME=Windows", f"-DCMAKE_C_COMPILER={WINDOWS.tool('gcc')}", "-GNinja"]
    output_of(
        "cmake", "-S", ROOT / "tests/api/consumer", "-B", "made", f"-DCMAKE_PREFIX_PATH={tree}", *options
    )
    output_of("cmake", "--build", "made")
    environment = os.environ | VARIABLES | {"WINEPATH": windows_name(tree / "bin")}
    (work / MODEL).rename("model.gguf")  # its main() gets the code page's letters
    assert output_of("wine", "made/complete.exe", "model.gguf", "?", env=environment) == f" {ANSWER}"


@archive_only
def test_vulkan(quern, work):
    assert not plugins_seen(quern)["vulkan"]["loaded"]
    quern.environment |= {"VK_DRIVER_FILES": str(LAVAPIPE), "GALLIVM_PERF": "nopt"}
    output, diagnostics = quern.run("run", MODEL, "-p", QUESTION, "-c", 64, "--device", "vulkan")
    assert output == ANSWER and "llvmpipe" in diagnostics and "warning" not in diagnostics
    assert len(list(work.glob("кэш/vulkan-*.cache"))) == 1
    assert "vulkan:0" in quern("check", "--device", "vulkan", "--op", "softmax")
