"""The files that run before a CPU variant is chosen hold only instructions that every processor has.

They are disassembled, and the assembler is asked to build each instruction for the oldest processor.
"""

import json
import re
import subprocess

import pytest
from platforms import LINUX_ARM, output_of

pytestmark = pytest.mark.unsanitized("a sanitizer's build is not released")

BASELINE_VARIANTS = {"cpu-baseline", "cpu-neon"}
# Where CPUID is asked first: by base/processor.cpp, and by the C++ runtime's random_device.
X86_GUARDED = {"xgetbv", "rdrand", "rdseed"}
# An older processor reads these as BSF, which is all that the compiler counts on, and as no-ops.
X86_HARMLESS = {"tzcnt", "endbr64", "rdsspq", "incsspq"}
# PCRE2, which is linked in on Windows, finds out whether there is LZCNT by seeing if it acts as BSR.
X86_PROBE = re.compile(r"\tmov +\$0x0,%eax\n\tlzcnt +%eax,%eax\n")
# GCC's helpers test a flag, and use Armv8.1's atomic only if it is set.
ARM_GUARDED = re.compile(r"\tldrb\tw16, .*\n\tcbz\tw16, .*\n\t(cas|swp|ld(add|clr|eor|set)).*\n")


def newer_instructions(platform, file):
    options = ["--disassemble", "--no-addresses", "--no-show-raw-insn"]
    listing = output_of(platform.tool("objdump"), *options, file)
    is_arm = platform is LINUX_ARM
    lines = set((ARM_GUARDED if is_arm else X86_PROBE).sub("", listing).splitlines())
    # An operand in angle brackets is an address, as in a jump.
    bare = {re.sub(r"\s+(# |// ).*|<.*", "", line).strip() for line in lines if line.startswith("\t")}
    forms = sorted({re.sub(r"0x[0-9a-f]+", "0", line) for line in bare})
    assert forms, f"{file} has no code"
    oldest = ["-march=armv8-a"] if is_arm else ["-march=generic64"]
    command = [platform.tool("as"), *oldest, "-o", "/dev/null"]
    source = "\n".join(forms) + "\n"
    errors = subprocess.run(
        command, input=source, capture_output=True, text=True, env={"PATH": "/usr/bin"}
    ).stderr
    # On x86 a known name with newer registers is a mismatch, and a newer register's name is a bad one.
    refusal = r":(\d+): Error: (?:.* is not supported on|selected processor does not|bad register name)"
    refused = {forms[int(number) - 1].split()[0] for number in re.findall(refusal, errors)}
    return refused if is_arm else refused - X86_GUARDED - X86_HARMLESS


def test_the_baseline_files_run_on_the_oldest_processor(build, platform):
    plugins = platform.plugins_in(build)
    assert BASELINE_VARIANTS & set(plugins)
    files = [build / platform.program, build / platform.library]
    files += [
        path for name, path in plugins.items() if not name.startswith("cpu-") or name in BASELINE_VARIANTS
    ]
    found = {file.name: newer_instructions(platform, file) for file in files}
    assert {name: instructions for name, instructions in found.items() if instructions} == {}


PLANTED = """
int count(unsigned x) { return __builtin_popcount(x); }
unsigned shift(unsigned x, unsigned y) { return x >> y; }
float round_down(float x) { return __builtin_floorf(x); }
int add(int* x) { return __atomic_fetch_add(x, 1, __ATOMIC_SEQ_CST); }
_Float16 narrow(float x, _Float16 y) { return (_Float16)x * y; }
"""
X86_FLAGS = {"-mpopcnt": "popcnt", "-mbmi2": "shrx", "-msse4.1": "roundss", "-mf16c": "vcvtps2ph"}
ARM_FLAGS = {"-march=armv8.1-a": "ldaddal", "-march=armv8-a+fp16": "fmul"}


def test_a_flag_for_a_newer_processor_is_caught(platform, tmp_path):
    def compiled_with(*flags):
        compiler = platform.tool("gcc")
        output_of(compiler, "-O2", "-ffast-math", *flags, "-xc", "-c", "-", input=PLANTED, cwd=tmp_path)
        return newer_instructions(platform, tmp_path / "-.o")

    assert compiled_with() == set()
    for flag, instruction in (ARM_FLAGS if platform is LINUX_ARM else X86_FLAGS).items():
        assert instruction in compiled_with(flag)


def test_nothing_is_tuned_for_the_builder(build):
    if not (build / "compile_commands.json").exists():
        pytest.skip("an archive does not say how it was compiled")
    commands = json.loads((build / "compile_commands.json").read_text())
    assert commands and [entry["file"] for entry in commands if "=native" in entry["command"]] == []
