"""`check`, `verify`, `plan` and `--profile`."""

import json
import os
import re
from pathlib import Path

import gguf
import pytest
from marks import slow
from tiny_models import LAYERS

ROOT = Path(__file__).resolve().parent.parent.parent


@pytest.fixture
def wrong(quern, build):
    quern.environment["QUERN_BACKEND_PATH"] = f"{build}/tests/plugins/wrong:{build}/lib/quern"
    return quern


@pytest.mark.unsanitized("backends_test runs the same cases there")
def test_the_suite_passes_runs_every_kernel_and_is_the_docs_table(quern):
    table = quern("check", "--support")
    assert "wrong" not in table and "| no |" not in table
    assert table in (ROOT / "docs/support.md").read_text()


def test_the_suite_names_no_backend():
    for source in (ROOT / "src/check").iterdir():
        assert not re.search(r"\b(cpu|cuda|vulkan|webgpu|avx\w*)\b", source.read_text(), re.IGNORECASE), (
            source
        )


def test_one_op_by_either_name(quern):
    report = json.loads(quern("check", "--op", "gelu", "--json"))
    assert report["passed"] > 0 and report["failed"] == report["skipped"] == 0
    assert [op["name"] for op in report["devices"][0]["ops"]] == ["unary.gelu"]
    assert "softmax" in quern.error("check", "--op", "sofmax")
    assert "no device" in quern.error("check", "--device", "abacus")


def test_some_formats(quern):
    report = json.loads(quern("check", "--op", "matmul", "--formats", "q4_k,Q8_0", "--json"))
    assert {format["name"].lower() for format in report["devices"][0]["formats"]} == {"q4_k", "q8_0"}
    assert report["passed"] > 0 and report["failed"] == 0
    assert "q6_k" in quern.error("check", "--formats", "q7_k").lower()


def test_both_depthwise_forms_pass(quern):
    for form, expanded in [("direct", False), ("im2col", True)]:
        quern.environment["QUERN_DWCONV"] = form
        [op] = json.loads(quern("check", "--op", "depthwise_conv", "--json"))["devices"][0]["ops"]
        assert op["passed"] > 10 and op["skipped"] == 0 and op["expanded"] == op["passed"] * expanded


def failures(quern, op):
    report = json.loads(quern("check", "--device", "wrong", "--op", op, "--json", status=1))
    assert report["failed"] == len(report["devices"][0]["failures"])
    return {failure["case"]: failure["reason"] for failure in report["devices"][0]["failures"]}


def test_check_finds_a_softmax_that_is_wrong_on_long_rows(wrong):
    assert set(failures(wrong, "softmax")) == {"rows of 1025", "rows of 4097", "rows of 151936"}
    found = failures(wrong, "attention")
    assert found and all(
        re.search("1025|4097", case) and "attention.softmax" in found[case] for case in found
    )


@pytest.mark.parametrize(
    ("fault", "case", "words"),
    [
        ("overrun", "rows of 1", "wrote outside the output"),
        ("one value", "rows of 151936", "an error of 0.001"),
        ("stale", "rows of 33", "in a second run"),
        ("idle row", "softmax_wide", "never ran"),
    ],
)
def test_check_finds_other_planted_faults(wrong, fault, case, words):
    wrong.environment["QUERN_TEST_FAULT"] = fault
    assert words in failures(wrong, "softmax")[case]


def test_a_setting_for_one_op_excuses_no_other_idle_row(wrong):
    wrong.environment |= {
        "QUERN_TEST_FAULT": "idle row",
        "QUERN_DWCONV": "im2col",
        "QUERN_DISABLE": "kv_write",
    }
    assert "never ran" in failures(wrong, "softmax")["softmax_wide"]


def test_verify_does_not_pass_a_device_that_ran_nothing(wrong, llama):
    message = wrong.error("verify", llama, "--device", "wrong", "-c", 9, "--disable", "attention")
    assert "nothing was verified" in message


def test_skips_are_counted_with_reasons_and_are_no_pass(wrong):
    report = json.loads(wrong("check", "--device", "wrong", "--op", "rope", "--json", status=1))
    assert (report["passed"], report["failed"], report["skipped"]) == (0, 0, 1)
    assert report["devices"][0]["skips"] == [{"reason": "it has no kernel for rotations", "count": 1}]


@pytest.mark.unsanitized("the timed shapes take minutes under ASan")
@slow
def test_perf_times_every_kernel(quern):
    [table] = json.loads(quern("check", "--list", "--json"))["devices"]
    [device] = json.loads(quern("check", "--perf", "--json"))["devices"]
    timed = {kernel["name"] for timing in device["timings"] for kernel in timing["kernels"]}
    assert timed == {row["name"] for row in table["kernels"] if row["role"] == "kernel"}


def test_perf_of_one_format(quern):
    [device] = json.loads(quern("check", "--perf", "--op", "matmul", "--formats", "q8_0", "--json"))[
        "devices"
    ]
    cases = [timing["case"] for timing in device["timings"]]
    assert cases == ["Q8_0 2048 x 4096, 1 tokens", "Q8_0 2048 x 4096, 256 tokens"]


def test_perf_gives_rates(quern):
    [timing] = json.loads(quern("check", "--perf", "--op", "rms_norm", "--json"))["devices"][0]["timings"]
    assert [kernel["name"] for kernel in timing["kernels"]] == ["rms_norm"]
    assert timing["gb_per_second"] * timing["seconds"] * 1e9 == pytest.approx(4 * (2 * 512 + 1) * 4096)
    assert re.search(r"GB/s +GFLOP/s", quern("check", "--perf", "--op", "take"))


def test_verify_passes_a_right_device(quern, llama, tmp_path):
    report = json.loads(
        quern("verify", f"{llama}:q4_k_m", "--device", "cpu", "-c", 80, "--json", cwd=tmp_path)
    )
    assert report["passed"] and report["against"] == "reference" and report["values"] > 10 * LAYERS
    assert not list(tmp_path.glob("*.gguf"))


def test_verify_warns_of_a_device_beside_itself(quern, llama):
    command = ["verify", llama, "--device", "cpu", "-c", 10]
    assert "cpu is compared with itself" in quern.run(*command, "--against", "cpu")[1]
    assert "itself" not in quern.run(*command)[1]


def test_verify_names_the_wrong_softmax_and_its_case_replays(wrong, llama, tmp_path):
    text, diagnostics = wrong.run("verify", llama, "--device", "wrong", status=1, cwd=tmp_path)
    assert re.search(r"node +%\d+ = attention", text) and re.search(r"kernels .*attention\.softmax", text)
    assert "positions 1024 to 1099" in text and "[76, 256]" in text and "--disable" in diagnostics
    case = tmp_path / "quern-case.gguf"
    assert case.stat().st_size < 50_000 and not gguf.GGUFReader(case).tensors
    assert "attention.softmax" in wrong("check", "--case", case, "--device", "wrong", status=1)
    assert "1 passed" in wrong("check", "--case", case, "--device", "cpu")
    assert "1 passed" in wrong("check", "--case", case, "--device", "wrong", "--disable", "attention.softmax")


@pytest.mark.unsanitized("it is slow under ASan, on the paths of the test above")
def test_a_case_may_be_thrown_away(wrong, llama):
    assert "first diverging node" in wrong("verify", llama, "--device", "wrong", "-o", os.devnull, status=1)


def test_verify_says_that_it_keeps_no_experts_on_the_cpu(quern, llama):
    assert "--cpu-experts has no effect" in quern.run("verify", llama, "-c", 9, "--cpu-experts")[1]


@pytest.mark.unsanitized("it takes a minute under ASan, on the paths of the tests above")
def test_the_wrong_device_is_right_on_short_prompts_or_without_that_kernel(wrong, llama):
    assert "agrees with cpu" in wrong("verify", llama, "--device", "wrong", "-c", 100)
    assert "agrees with cpu" in wrong("verify", llama, "--device", "wrong", "--disable", "attention.softmax")


def test_files_that_are_no_case(quern, llama, tmp_path):
    assert "is no case file" in quern.error("check", "--case", llama)
    writer = gguf.GGUFWriter(tmp_path / "later.gguf", "quern-case")
    writer.add_uint32("quern-case.version", 99)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert "case format 99" in quern.error("check", "--case", tmp_path / "later.gguf")


def test_plan_follows_its_options(quern, llama):
    def plan(*options):
        return json.loads(quern("plan", llama, "--json", *options))

    usual = plan("-c", 512, "-b", 64, "-t", 2)
    [device] = usual["devices"]
    assert device["state_bytes"] == LAYERS * 2 * 512 * 128 * 2
    assert usual["total_bytes"] == device["weight_bytes"] + device["state_bytes"] + device["scratch_bytes"]
    assert {weight["name"] for weight in usual["weights"]} == {t.name for t in gguf.GGUFReader(llama).tensors}
    assert {weight["layout"] for weight in usual["weights"]} == {"panels", "floats", "file"}
    assert usual["fallbacks"] == []
    for option, value in [("-c", 1024), ("-b", 128), ("-t", 3)]:
        assert plan("-c", 512, "-b", 64, "-t", 2, option, value)["total_bytes"] > usual["total_bytes"]


def test_plan_shows_each_fallback_with_its_reason(quern, llama):
    text = quern("plan", llama, "--disable", "rms_norm,rope,layout")
    assert re.search(rf"{2 * LAYERS + 1} x rms_norm +as simpler ops on cpu +rms_norm is switched off", text)
    assert re.search(rf"{2 * LAYERS} x rope +moved to reference +rope is switched off", text)
    assert re.search(r"blk\.0\.attn_q\.weight +F32 +256 x 256 +cpu +file, mapped", text)
    assert "no such kernel" in quern.error("plan", llama, "--disable", "rms")


@pytest.mark.parametrize("command", [["run", "-p", "?"], ["bench", "-p", 8, "-n", 2, "-r", 1]])
def test_profile_prints_kernels_and_writes_a_trace(quern, model, tmp_path, command):
    output, diagnostics = quern.run(command[0], model, *command[1:], "--profile", cwd=tmp_path)
    assert "matmul" not in output and re.search(
        r"matmul\.row\.f32 +cpu +\d+ +[\d.]+ +[\d.]+ +[\d.]+%", diagnostics
    )
    events = [
        e for e in json.loads((tmp_path / "quern-trace.json").read_text())["traceEvents"] if e["ph"] == "X"
    ]
    assert {"matmul.tile.f32", "attention.split", "rms_norm"} <= {event["name"] for event in events}
    for track in {event["tid"] for event in events}:
        spans = sorted((event["ts"], event["ts"] + event["dur"]) for event in events if event["tid"] == track)
        assert all(end <= start + 1e-3 for (_, end), (start, _) in zip(spans, spans[1:], strict=False))
    assert "no such folder" in quern.error(
        command[0], model, *command[1:], "--trace", tmp_path / "no such folder/x"
    )
