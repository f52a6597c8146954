"""tokenize, logits, perplexity, bench, inspect and devices."""

import csv
import json
import re
import statistics

import gguf
import numpy as np
import pytest
from scripted_model import BOS, EOS, SPACE, TOKENS, byte_ids, next_logits, write_scripted

TEXT = "naïve\tтекст😀\r\nend\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_tokenize_reads_the_text_that_a_file_holds(quern, model, tmp_path, encoding, mark):
    content = (mark + TEXT).encode(encoding)
    (tmp_path / "text").write_bytes(content)
    expected = [SPACE, *byte_ids(TEXT)]
    assert json.loads(quern("tokenize", model, "-f", tmp_path / "text")) == expected
    assert json.loads(quern("tokenize", model, "-f", "/dev/stdin", piped=content)) == expected


@pytest.mark.parametrize(
    ("content", "text"),
    [(b"x\n\xff", "x\n\ufffd"), (b"\xff\xfe\n\0\x3d\xd8x\0", "\n\ufffdx"), (b"\xff\xfe\n\0y", "\n\ufffd")],
)
def test_tokenize_warns_of_bytes_that_are_not_text(quern, model, content, text):
    output, diagnostics = quern.run("tokenize", model, piped=content)
    assert json.loads(output) == [SPACE, *byte_ids(text)]
    assert "line 2" in diagnostics


def test_tokenize_edges(quern, tmp_path):
    vocabulary = write_scripted(tmp_path / "vocabulary.gguf", weights=False)

    def ids(content, *options):
        return json.loads(quern("tokenize", vocabulary, *options, piped=content))

    assert ids(b"") == ids(b"\xef\xbb\xbf") == ids(b"\xff\xfe") == []
    assert ids(b"ab\0cd\0") == [SPACE, *byte_ids("ab\0cd\0")]
    assert ids(b"</s>") == [EOS]
    assert ids(b"</s>", "--add-special", "--literal") == [BOS, SPACE, *byte_ids("</s>")]
    assert "absent.txt" in quern.error("tokenize", vocabulary, "-f", tmp_path / "absent.txt")
    assert "directory" in quern.error("tokenize", vocabulary, "-f", tmp_path)
    assert "268,435,456" in quern.error("tokenize", vocabulary, "-f", "/dev/zero")


@pytest.mark.parametrize("options", [[], ["-b", 1], ["-b", 2, "-t", 1, "-c", 100]])
def test_logits_need_no_tokenizer(quern, tmp_path, options):
    path = write_scripted(tmp_path / "bare.gguf", tokenizer=False)
    tokens = byte_ids("a?xb!")
    assert (
        quern("logits", path, "--tokens", ",".join(map(str, tokens)), "-o", tmp_path / "l.npy", *options)
        == ""
    )
    logits = np.load(tmp_path / "l.npy")
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits, next_logits()[tokens], atol=1e-4)
    assert "no tokenizer" in quern.error("run", path, "-p", "x")


def test_failed_logits_leave_no_file(quern, model, tmp_path):
    command = ["logits", model, "-o", tmp_path / "l.npy", "-b", 1, "--tokens"]
    assert "9999" in quern.error(*command, "1,2,9999")
    assert re.search(r"3 tokens.* 2", quern.error(*command, "1,2,3", "-c", 2))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("size", "chunks", "batch"), [(512, -1, 512), (33, 5, 7), (3, 20, 1)])
def test_perplexity_scores_the_second_half_of_each_chunk(quern, model, size, chunks, batch):
    text = "".join(np.random.default_rng(1).choice(list("0123456789"), 1100))
    tokens = np.array([BOS, SPACE, *byte_ids(text)])
    rows = tokens[: len(tokens) // size * size].reshape(-1, size)[: None if chunks < 0 else chunks]
    log_shares = next_logits() - np.logaddexp.reduce(next_logits(), axis=1, keepdims=True)
    losses = -log_shares[rows[:, size // 2 : -1], rows[:, size // 2 + 1 :]].ravel()
    perplexity = np.exp(losses.mean())
    error = perplexity * losses.std(ddof=1) / np.sqrt(losses.size)

    command = ["perplexity", model, "--chunks", chunks, "-b", batch, *(["-c", size] if size != 512 else [])]
    report = json.loads(quern(*command, "--json", piped=text.encode()))
    expected = {
        "perplexity": perplexity,
        "standard_error": error,
        "chunks": len(rows),
        "scored_tokens": losses.size,
    }
    assert report == pytest.approx(expected, rel=1e-5)
    line = f"PPL = {report['perplexity']:.4f} +/- {report['standard_error']:.5f}\n"
    assert quern(*command, piped=text.encode()) == line


def test_perplexity_starts_every_chunk_afresh_with_the_start_token(quern, tmp_path):
    path = write_scripted(tmp_path / "noisy.gguf", noise=0.01)
    losses = []
    for chunk in [[BOS, SPACE, *byte_ids("12")], [BOS, *byte_ids("456")]]:
        quern("logits", path, "--tokens", ",".join(map(str, chunk)), "-o", tmp_path / "l.npy")
        logits = np.load(tmp_path / "l.npy")[2].astype(float)
        losses.append(np.logaddexp.reduce(logits) - logits[chunk[3]])
    report = json.loads(quern("perplexity", path, "-p", "1234567", "-c", 4, "--json"))
    assert report["perplexity"] == pytest.approx(np.exp(np.mean(losses)), rel=1e-5)


def test_perplexity_of_too_short_a_text(quern, model):
    assert re.search(r"5 tokens.* 512", quern.error("perplexity", model, "-p", "123"))


def test_bench_runs_every_combination_without_a_tokenizer(quern, tmp_path):
    path = write_scripted(tmp_path / 'a,"b".gguf', tokenizer=False)
    command = ["bench", path, "-p", "4,9", "-n", 3, "-d", "0,20", "-t", "1,2", "-r", 3, "-b", 8]
    expected = [(t, d, p, n) for t in (1, 2) for d in (0, 20) for p, n in [(4, 0), (9, 0), (0, 3)]]
    keys = ["n_threads", "n_depth", "n_prompt", "n_gen"]

    report = json.loads(quern(*command, "-o", "json"))
    assert [tuple(test[key] for key in keys) for test in report] == expected
    for test in report:
        assert len(test["samples_ts"]) == 3 and min(test["samples_ts"]) > 0
        assert test["avg_ts"] == pytest.approx(statistics.mean(test["samples_ts"]))
        assert test["stddev_ts"] == pytest.approx(statistics.stdev(test["samples_ts"]))

    rows = list(csv.DictReader(quern(*command, "-o", "csv").splitlines()))
    assert [tuple(int(row[key]) for key in keys) for row in rows] == expected
    assert rows[0]["model_filename"] == str(path)


def test_bench_table(quern, model):
    lines = quern("bench", "-m", model, "-p", 4, "-n", 2, "-d", "0,8", "-r", 1, "--parallel", 3).splitlines()
    assert len(set(map(len, lines))) == 1
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    assert header == ["model", "size", "params", "backend", "threads", "test", "t/s"]
    assert [row[5] for row in rows] == ["pp4", "tg2 x3", "pp4 @ d8", "tg2 x3 @ d8"]
    assert all(re.fullmatch(r"\d+\.\d\d ± 0\.00", row[6]) for row in rows)


def test_inspect_agrees_with_the_gguf_package(quern, model):
    reader = gguf.GGUFReader(model)
    report = json.loads(quern("inspect", model, "--json"))
    assert report["tensors"] == [
        {"name": t.name, "type": t.tensor_type.name, "shape": list(t.data.shape), "bytes": t.n_bytes}
        for t in reader.tensors
    ]
    assert list(report["metadata"]) == [key for key in reader.fields if not key.startswith("GGUF.")]
    assert report["metadata"]["tokenizer.ggml.tokens"] == TOKENS

    text = quern("inspect", model)
    assert f"({len(TOKENS)} items)" in text and "<0xFF>" not in text
    assert re.search(r"token_embd.weight +F32 +\[261, 320\]", text)


def test_devices(quern):
    report = json.loads(quern("devices", "--json"))
    assert {"cpu", "reference"} <= {device["name"] for device in report["devices"]}
    assert all(set(device) == {"name", "description", "variant"} for device in report["devices"])
    text = quern("devices")
    for plugin in report["plugins"]:
        assert plugin["path"] in text and plugin["reason"] in text and isinstance(plugin["loaded"], bool)
