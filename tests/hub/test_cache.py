"""What is fetched, where it goes, and when the cache alone serves."""

import json
import subprocess
import sys
import threading

import pytest
from mock_hub import Reply, blob_name

SMALL = {
    "config.json": b'{"a": 1}',
    "generation_config.json": b"{}",
    "special_tokens_map.json": b"{}",  # shares a blob
    "tokenizer.json": b'{"b": 2}',
    "tokenizer_config.json": b'{"c": 3}',
    "chat_template.jinja": b"",
}
FOLDER = SMALL | {"model.safetensors": b"weights"}
INDEX = json.dumps({"weight_map": {"x": "one.safetensors", "y": "two.safetensors", "z": "one.safetensors"}})
SHARDED = SMALL | {
    "model.safetensors.index.json": INDEX.encode(),
    "one.safetensors": b"1",
    "two.safetensors": b"2",
}
CLUTTER = {
    "README.md": b"r",
    "consolidated.safetensors": b"c",
    "onnx/model.onnx": b"o",
    "pytorch_model.bin": b"p",
}
SPLIT = {f"Q8_0/м #?%2-0000{i}-of-00003.gguf": b"shard %d" % i for i in (1, 2, 3)}
GGUFS = {"m-Q4_K_M.gguf": b"q4", "m-F16.gguf": b"f16", "mmproj-F16.gguf": b"projector"} | SPLIT


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def python_client(client, code):
    command = [sys.executable, "-c", f"import huggingface_hub as hf\n{code}"]
    environment = client.environment | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
    return subprocess.run(
        command, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


@pytest.mark.parametrize("files", [FOLDER, SHARDED], ids=["whole", "sharded"])
def test_a_folder_gets_only_what_it_needs(hub, client, files):
    commit = hub.publish("a/b", files | CLUTTER)
    outcome = client.fetch("a/b:q4_k_m")
    assert outcome.path == client.folder / "snapshots" / commit
    assert (outcome.quantise_to, outcome.warnings) == ("q4_k_m", [])
    assert contents(outcome.path) == files
    assert not set(hub.downloads()) & set(CLUTTER)
    assert (client.folder / "refs/main").read_text() == commit
    for path, content in files.items():
        assert str((outcome.path / path).readlink()) == f"../../blobs/{blob_name(path, content)}"


def test_all_shards_of_a_gguf_come_from_a_paginated_listing(hub, client):
    commit = hub.publish("a/b", GGUFS)
    hub.page_size = 2
    outcome = client.fetch("a/b:q8_0")
    snapshot = client.folder / "snapshots" / commit
    assert (outcome.path, outcome.quantise_to) == (snapshot / min(SPLIT), "")
    assert contents(snapshot) == SPLIT


def test_the_default_gguf_is_named(hub, client):
    hub.publish("a/b", GGUFS)
    outcome = client.fetch()
    assert outcome.path.read_bytes() == b"q4"
    assert "using m-Q4_K_M.gguf" in outcome.warnings[0]
    assert "F16, Q4_K_M, Q8_0" in client.fetch("a/b:Q4_K").error("not_found")


@pytest.mark.parametrize(
    ("files", "lost"), [(SPLIT, max(SPLIT)), (SHARDED, "two.safetensors"), (FOLDER, "config.json")]
)
def test_a_missing_file_is_named(hub, client, files, lost):
    hub.publish("a/b", files)
    assert client.fetch().path.exists()
    blob = client.folder / "blobs" / blob_name(lost, files[lost])
    blob.unlink()
    message = client.fetch(HF_HUB_OFFLINE="1").error("not_found")
    assert f"cached copy of a/b lacks {lost}" in message and "HF_HUB_OFFLINE" in message

    hub.requests.clear()
    assert client.fetch().path.exists() and blob.exists()
    assert hub.downloads() == [lost]

    hub.publish("a/c", {path: content for path, content in files.items() if path != lost})
    assert f"a/c lacks {lost}" in client.fetch("a/c").error("not_found")


@pytest.mark.parametrize("index", [b"<html>", b'{"weight_map": {"x": 1}}', b'{"weight_map": {}}'])
def test_a_damaged_index_is_named(hub, client, index):
    hub.publish("a/b", SHARDED | {"model.safetensors.index.json": index})
    assert "model.safetensors.index.json" in client.fetch().error("bad_file")


@pytest.mark.parametrize("files", [FOLDER, SHARDED, SPLIT], ids=["whole", "sharded", "gguf"])
def test_a_cached_model_costs_one_request_or_none_offline(hub, client, files):
    hub.publish("a/b", files | CLUTTER)
    path = client.fetch().path
    hub.requests.clear()
    assert client.fetch(HF_HUB_OFFLINE="true").path == path
    assert not hub.requests
    assert client.fetch(HF_HUB_OFFLINE="0").path == path
    assert len(hub.requests) == 1


def test_cached_safetensors_do_not_stand_in_for_a_published_gguf(hub, client):
    hub.publish("a/b", FOLDER | GGUFS)
    assert client.fetch().path.is_dir()
    assert "has no Q2_K file" in client.fetch("a/b:Q2_K").error("not_found")
    assert client.fetch("a/b:F16").path.read_bytes() == b"f16"


def test_offline_mode_says_what_the_cache_has(hub, client):
    hub.publish("a/b", GGUFS)
    message = client.fetch(HF_HUB_OFFLINE="1").error("not_found")
    assert f"a/b is not in the cache at {client.cache}" in message and "HF_HUB_OFFLINE" in message
    assert not hub.requests
    assert client.fetch("a/b:F16").path.exists()
    assert "no Q8_0 file: choose one of F16;" in client.fetch("a/b:Q8_0", HF_HUB_OFFLINE="1").error(
        "not_found"
    )


@pytest.mark.parametrize(
    "reply",
    [Reply(503), Reply(404), Reply(200, b"<html>"), Reply(200, b"{}", stop_after=1, hold=threading.Event())],
    ids=["down", "removed", "sign-in page", "silent"],
)
def test_the_cache_serves_when_the_hub_does_not(hub, client, reply):
    hub.publish("a/b", FOLDER)
    path = client.fetch().path
    hub.requests.clear()
    hub.tamper = lambda *_: reply
    outcome = client.fetch("a/b", "--check-ms", 300 if reply.hold else 30_000, "--stall-ms", 100_000)
    assert outcome.path == path
    assert "using the cached copy of a/b" in outcome.warnings[0]
    assert len(hub.requests) <= 1


def test_an_update_gets_what_changed_or_else_keeps_the_old_commit(hub, client):
    hub.publish("a/b", FOLDER)
    old = client.fetch().path
    newer = FOLDER | {"tokenizer.json": b'{"b": 3}'}
    commit = hub.publish("a/b", newer)
    hub.tamper = lambda request, _: Reply(500) if "/resolve/" in request.path else None
    outcome = client.fetch()
    assert outcome.path == old and "may be out of date" in outcome.warnings[0]
    assert client.fetch(HF_HUB_OFFLINE="1").path == old

    hub.tamper = None
    hub.requests.clear()
    new = client.fetch().path
    assert (new.name, contents(new), contents(old)) == (commit, newer, FOLDER)
    assert hub.downloads() == ["tokenizer.json"]


def test_other_quants_stay_available_offline_after_an_update(hub, client):
    hub.publish("a/b", GGUFS)
    assert client.fetch("a/b:F16").path.exists()
    hub.publish("a/b", GGUFS | CLUTTER)
    assert client.fetch("a/b:Q8_0").path.exists()
    assert client.fetch("a/b:F16", HF_HUB_OFFLINE="1").path.read_bytes() == b"f16"


@pytest.mark.parametrize("lists_commits", [True, False])
def test_a_push_during_the_download_does_not_mix_commits(hub, client, lists_commits):
    hub.publish("a/b", FOLDER)

    def push(request, reply):
        if "/revision/" in request.path:
            hub.publish("a/b", FOLDER | {"model.safetensors": b"retrained"})
        if "/tree/" in request.path and not request.path.endswith("/main") and not lists_commits:
            return Reply(404)

    hub.tamper = push
    if lists_commits:
        assert contents(client.fetch().path) == FOLDER
    else:
        assert "changed while it was listed" in client.fetch().error("network")


def test_a_mirror_that_lists_only_branches(hub, client):
    commit = hub.publish("a/b", FOLDER)
    hub.tamper = lambda request, _: Reply(404) if request.path.endswith(f"/tree/{commit}") else None
    assert contents(client.fetch().path) == FOLDER


def test_huggingface_hub_reuses_our_download(hub, client):
    hub.publish("a/b", SHARDED)
    path = client.fetch().path
    hub.requests.clear()
    code = """
assert hf.snapshot_download("a/b", local_files_only=True) == hf.snapshot_download("a/b")
cache = hf.scan_cache_dir()
assert not cache.warnings and [set(repository.refs) for repository in cache.repos] == [{"main"}]
print(hf.hf_hub_download("a/b", "two.safetensors"))"""
    assert python_client(client, code) == str(path / "two.safetensors")
    assert hub.requests and not hub.downloads()


def test_we_reuse_the_download_of_huggingface_hub(hub, client):
    hub.publish("a/b", SHARDED | SPLIT)
    snapshot = python_client(client, 'print(hf.snapshot_download("a/b"))')
    hub.requests.clear()
    assert str(client.fetch(HF_HUB_OFFLINE="1").path) == str(client.fetch().path) == snapshot
    assert len(hub.requests) == 1

    hub.publish("a/b", SHARDED | SPLIT | CLUTTER)  # a new snapshot, so only the blobs can help
    assert contents(client.fetch().path) == SHARDED | SPLIT
    assert not hub.downloads()
