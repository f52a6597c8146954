"""Each way to install the package, what it brings into a process, and the manual's examples."""

import os
import re
import signal
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from marks import slow
from platforms import output_of
from recordings import spoken, wav_bytes
from wheels import CPU_ONLY, ROOT, pip_command

# What every Linux with glibc has.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|stdc\+\+|gcc_s))\.so")

USE = """
import importlib.metadata, sys, quern
model = quern.TextModel(sys.argv[1])
assert quern.__version__ == importlib.metadata.version("quern") and quern.__file__.startswith(sys.prefix)
print(model.chat("?").text, model.logits("?").shape)
"""


def check_installation(venv, model):
    bare = {"cwd": "/", "env": {"CUDA_VISIBLE_DEVICES": "", "VK_DRIVER_FILES": os.devnull}}
    assert output_of(venv / "bin/python", "-c", USE, model, **bare) == "Yes€! (3, 261)\n"
    assert output_of(venv / "bin/quern", "run", model, "-p", "?", **bare) == "Yes€!"
    assert str(venv) in output_of(venv / "bin/python", "-m", "quern", "devices", **bare)
    # The loader must find all in the package, though this machine has the originals.
    package = next(venv.glob("lib/python*/site-packages/quern"))
    files = [package / "bin/quern", *package.glob("*.so"), *package.glob("lib/quern/quern-*.so")]
    needs = output_of("ldd", *(file for file in files if file.name != "quern-mpi.so"), **bare)
    found = re.findall(r"(\S+) => (.*)", needs)
    assert len(found) > 20
    assert {name for name, path in found if not SYSTEM.match(name) and str(package) not in path} == set()


def test_the_wheel(wheel, venv, scripted_path):
    check_installation(venv, scripted_path)
    assert re.fullmatch(r"quern-[\d.]+-(cp311-cp311|cp312-abi3)-manylinux_2_\d+_\w+\.whl", wheel.name)
    names = zipfile.ZipFile(wheel).namelist()
    assert [name for name in names if "/libquern.so" in name] == ["quern/lib/libquern.so.0"]
    assert not [name for name in names if name.endswith((".h", ".cmake", "quern-mpi.so"))]


@slow
def test_pip_in_the_checkout(scripted_path, tmp_path):
    output_of(*pip_command(tmp_path, ".", *CPU_ONLY), cwd=ROOT)
    check_installation(tmp_path, scripted_path)


@slow
def test_pip_with_a_git_url(scripted_path, tmp_path):
    output_of(*pip_command(tmp_path, f"git+{ROOT.as_uri()}", *CPU_ONLY), cwd="/")
    check_installation(tmp_path, scripted_path)


@slow
def test_the_wheels_tag_is_true(wheel, tmp_path):
    output_of(*pip_command(tmp_path, "auditwheel"))
    verdict = " ".join(output_of(tmp_path / "bin/auditwheel", "show", wheel).split())
    needed = re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)_', verdict)
    assert needed and int(needed[1]) <= int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]), verdict


def packages_to_install():
    listed = re.search(r"set -- (.*?)\n\n", (ROOT / "scripts/install-packages").read_text(), re.DOTALL)[1]
    return f"sudo apt-get install python3-dev {' '.join(listed.replace(chr(92), '').split())}\n"


def test_the_advice_after_a_failure_names_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["scikit-build"]
    assert packages_to_install() in settings["messages"]["after-failure"]


@slow
def test_a_missing_library_gets_that_advice(tmp_path):
    command = pip_command(tmp_path / "venv", ROOT, f"--config-settings=build-dir={tmp_path}/build")
    done = subprocess.run(
        command, env=os.environ | {"PKG_CONFIG_LIBDIR": "/"}, capture_output=True, text=True
    )
    assert done.returncode == 1 and "libpcre2-8" in done.stderr and packages_to_install() in done.stderr


def test_the_command_has_the_programs_status_and_signals(venv, scripted_path):
    assert subprocess.run([venv / "bin/quern", "run"], capture_output=True).returncode == 2
    command = [venv / "bin/quern", "run", scripted_path, "-p", "a", "--raw"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.read(1) == b"b"
        process.send_signal(signal.SIGSTOP)
        program = Path(f"/proc/{process.pid}/exe").resolve()
        process.kill()
    assert program.is_relative_to(venv) and program.name == "quern"


@pytest.mark.parametrize(
    "others", ["numpy, ssl, hashlib, zlib", pytest.param("torch, PIL.Image", marks=slow)]
)
@pytest.mark.parametrize("order", ["{}, quern", "quern, {}"])
def test_no_symbol_crosses_between_its_libraries_and_others(quern, others, order, scripted_path, tmp_path):
    package = Path(quern.__file__).parent
    script = (
        f"import os, sys; sys.path.append({str(package.parent)!r})\n"
        "sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)\n"
        f"import {order.format(others)}; print(quern.TextModel(sys.argv[1]).chat('?').text)"
    )
    trace = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": str(tmp_path / "trace")}
    assert output_of(sys.executable, "-c", script, scripted_path, env=os.environ | trace) == "Yes€!\n"
    lines = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    bindings = re.findall(r"binding file (.*) \[0\] to (.*) \[0\]: \w+ symbol `(.*?)'", lines)
    ours = str(package)
    assert sum(ours in user and ours in owner for user, owner, _ in bindings) > 1000
    crossing = {
        (Path(user).name, Path(owner).name, symbol)
        for user, owner, symbol in bindings
        if (ours in user) != (ours in owner)
        and not re.match(rf"{SYSTEM.pattern}|(lib)?python3?", Path(owner).name)
        and not re.match(r"_Z(T[ISV]|Z|GVZ)?N?K?(S[tsa]|9__gnu_cxx)", symbol)  # C++'s own templates
    }
    assert crossing == set()


def examples():
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL))


def test_the_manuals_examples(venv, smollm2, minilm, whisper_tiny, tmp_path):
    (tmp_path / "talk.wav").write_bytes(wav_bytes(spoken("Thank you very much for your help."), 16000))
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    output = output_of(venv / "bin/python", "-W", "error", "-c", examples(), cwd=tmp_path, env=offline)
    expected = [
        "Paris",
        "grass",
        "finish: ",
        "' 4,",
        "Wednesday",
        '"wet":',
        "Paris",
        "(3, 384)",
        "0.0 Thank you",
    ]
    assert re.search(".*".join(map(re.escape, expected)), output, re.DOTALL), output


@slow
def test_a_users_type_checker_sees_the_types(venv, tmp_path):
    (tmp_path / "use.py").write_text(examples() + "model.chat('?', top_k='many')\nlength: int = reply.text\n")
    command = [sys.executable, "-m", "mypy", "--strict", "--python-executable", venv / "bin/python", "use.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"\[([\w-]+)\]$", report, re.MULTILINE) == ["arg-type", "assignment"], report
