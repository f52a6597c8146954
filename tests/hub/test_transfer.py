"""Transfers that break, stall, lie or meet each other."""

import json
import random
import socket
import threading

import pytest
from huggingface_hub.utils import WeakFileLock
from mock_hub import Reply, blob_name, refusal

WEIGHTS = random.Random(1).randbytes(200_000)
BLOB = blob_name("m.gguf", WEIGHTS)
UNFINISHED = f"blobs/{BLOB}.incomplete"


@pytest.fixture(autouse=True)
def published(hub):
    hub.publish("a/b", {"m.gguf": WEIGHTS})


def change_storage_replies(hub, **fields):
    hub.tamper = lambda request, reply: vars(reply).update(fields) if request.at_storage else None


def change_listing(hub, change):
    def tamper(request, reply):
        if "/tree/" in request.path:
            entries = json.loads(reply.body)
            change(entries[-1])
            reply.body = json.dumps(entries).encode()

    hub.tamper = tamper


def ranges(hub):
    return [request.headers.get("range") for request in hub.requests if request.at_storage]


def leave_unfinished(client, content):
    (client.folder / "blobs").mkdir(parents=True)
    (client.folder / UNFINISHED).write_bytes(content)


def wait_for(process, text):
    assert any(text in line for line in iter(process.stdout.readline, ""))


def test_progress_runs_from_nothing_to_all(client):
    steps = [(done, total) for what, done, total in client.fetch().progress if what == "m.gguf"]
    assert steps == sorted(steps) and (steps[0], steps[-1]) == ((0, 200_000), (200_000, 200_000))


def test_a_connection_that_keeps_breaking_still_gets_there(hub, client):
    change_storage_replies(hub, stop_after=20_000)
    assert client.fetch().path.read_bytes() == WEIGHTS
    assert ranges(hub) == [None] + [f"bytes={start}-" for start in range(20_000, 200_000, 20_000)]


@pytest.mark.parametrize("ending", ["cancelled", "killed"])
def test_a_stalled_download_can_be_stopped_and_resumed(hub, client, ending):
    change_storage_replies(hub, stop_after=50_000, hold=threading.Event())
    if ending == "cancelled":
        assert "cancelled" in client.fetch("a/b", "--cancel-at", 50_000, "--stall-ms", 100_000).error(
            "cancelled"
        )
    else:
        process = client.start()
        wait_for(process, "\t50000\t")
        process.kill()
    assert client.files() == {UNFINISHED}
    hub.tamper = None
    assert client.fetch().path.read_bytes() == WEIGHTS
    assert ranges(hub) == [None, "bytes=50000-"]
    assert UNFINISHED not in client.files()


def test_a_stalled_connection_is_replaced(hub, client):
    change_storage_replies(hub, stop_after=150_000, hold=threading.Event())
    assert client.fetch("a/b", "--stall-ms", 300).path.read_bytes() == WEIGHTS
    assert ranges(hub)[-1] == "bytes=150000-"


@pytest.mark.parametrize(
    "reply",
    [Reply(200, WEIGHTS), Reply(206, WEIGHTS, {"Content-Range": "bytes 0-199999/200000"})],
    ids=["ignored", "another range"],
)
def test_a_server_that_does_not_honour_ranges(hub, client, reply):
    leave_unfinished(client, WEIGHTS[:1000])
    hub.tamper = lambda request, _: reply if request.at_storage else None
    assert client.fetch().path.read_bytes() == WEIGHTS


def test_a_server_that_ignores_ranges_and_always_breaks_is_given_up(hub, client):
    change_storage_replies(hub, status=200, body=WEIGHTS, stop_after=1000)
    assert "cannot download a/b" in client.fetch().error("network")
    assert len(ranges(hub)) == 6


@pytest.mark.parametrize(
    ("earlier", "asked"),
    [(WEIGHTS, []), (b"junk", ["bytes=4-", None]), (WEIGHTS + b"x", [None]), (bytes(200_000), [None])],
    ids=["whole", "damaged", "too long", "zeros"],
)
def test_any_unfinished_file_leads_to_the_right_one(hub, client, earlier, asked):
    leave_unfinished(client, earlier)
    assert client.fetch().path.read_bytes() == WEIGHTS
    assert ranges(hub) == asked


def test_a_sign_in_page_does_not_cost_the_unfinished_file(hub, client):
    leave_unfinished(client, WEIGHTS[:1000])
    change_storage_replies(hub, status=200, body=b"<html>")
    assert "offers 6 bytes" in client.fetch().error("network")
    assert (client.folder / UNFINISHED).read_bytes() == WEIGHTS[:1000]


@pytest.mark.parametrize(
    ("body", "fault"),
    [(WEIGHTS[::-1], "wrong checksum"), (WEIGHTS + b"x", "longer")],
    ids=["changed", "longer"],
)
def test_a_corrupt_download_leaves_nothing(hub, client, body, fault):
    change_storage_replies(hub, body=body, headers={"Content-Length": None})
    assert fault in client.fetch().error("bad_file")
    assert client.files() == set()


def test_small_files_are_checked_too(hub, client):
    hub.publish("a/b", {"config.json": b"{}", "model.safetensors": WEIGHTS})
    hub.tamper = lambda request, _: Reply(200, b"[]") if request.path.endswith("config.json") else None
    assert "config.json has the wrong checksum" in client.fetch().error("bad_file")
    assert client.files() == set()


@pytest.mark.parametrize(
    ("status", "where"), [(503, "/revision/"), (500, "/tree/"), (429, "/resolve/"), (403, "/storage/")]
)
def test_retries_are_bounded(hub, client, status, where):
    failures = [Reply(status)] * 9
    hub.tamper = lambda request, _: failures.pop() if where in request.path and failures else None
    assert f"HTTP {status}" in client.fetch().error("network")
    assert len(failures) == 4 and client.files() == set()
    assert client.fetch().path.read_bytes() == WEIGHTS


def test_the_wait_that_a_server_asks_for_is_kept(hub, client):
    hub.tamper = lambda *_: Reply(429, headers={"Retry-After": 60})
    process = client.start()
    for _ in range(3):
        wait_for(process, "looking up a/b")
    assert len(hub.requests) <= 1


def test_no_network(client):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        message = client.fetch(HF_ENDPOINT=endpoint).error("network")
        assert f"connection to {endpoint} failed" in message and "check the network" in message
        path = client.fetch().path
        outcome = client.fetch(HF_ENDPOINT=endpoint)
    assert outcome.path == path and "using the cached copy" in outcome.warnings[0]


def test_refusals_give_the_way_out(hub, client):
    assert "a/typo was not found" in client.fetch("a/typo").error("not_found")
    assert "check the spelling" in client.fetch("a/typo", HF_TOKEN="t").error("not_found")
    hub.publish("a/private", {"m.gguf": b"1"}, token="right")
    assert "set HF_TOKEN" in client.fetch("a/private").error("not_found")
    assert "is valid" in client.fetch("a/private", HF_TOKEN="wrong").error("not_found")
    hub.publish("a/gated", {"m.gguf": b"1"}, token="right", gated=True)
    assert f"accept its terms at {hub.url}/a/gated" in client.fetch("a/gated").error("network")
    assert not client.cache.exists()
    assert client.fetch("a/gated", HF_TOKEN="right").path.read_bytes() == b"1"

    hub.tamper = lambda request, _: refusal(403, "GatedRepo") if "/resolve/" in request.path else None
    assert "accept its terms" in client.fetch().error("network")
    hub.tamper = lambda *_: refusal(403, "", "not in \x1b[2Jyour country")
    assert r"denies access to a/b (HTTP 403, not in \x1B[2Jyour country)" in client.fetch().error("network")


def test_a_model_too_large_for_the_disk_is_refused_at_once(hub, client):
    change_listing(hub, lambda entry: entry["lfs"].update(size=10**18))
    message = client.fetch().error("io")
    assert "needs 1,000,000,000,000,000,000 more bytes" in message and "HF_HUB_CACHE" in message
    assert not hub.downloads()


def test_a_disk_that_fills_up_loses_nothing(hub, client):
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 100; exec "$@"', "sh"]
    assert "free some space" in client.fetch(wrapper=limited).error("io")
    assert client.files() == {UNFINISHED}
    assert client.fetch().path.read_bytes() == WEIGHTS
    assert ranges(hub)[-1] is not None


def test_a_cache_that_cannot_be_created(client, tmp_path):
    (tmp_path / "file").touch()
    message = client.fetch(HF_HUB_CACHE=tmp_path / "file").error("io")
    assert "cannot create" in message and "HF_HUB_CACHE" in message


def test_two_processes_share_one_download(hub, client):
    go_on = threading.Event()
    change_storage_replies(hub, stop_after=50_000, hold=go_on)
    first = client.start()
    wait_for(first, "\t50000\t")
    second = client.start()
    wait_for(second, "waiting for another download)\t50000\t")
    assert "cancelled" in client.fetch("a/b", "--cancel-at", 1).error("cancelled")
    go_on.set()
    assert client.finish(first).path.read_bytes() == client.finish(second).path.read_bytes() == WEIGHTS
    assert ranges(hub) == [None]


def test_the_lock_of_huggingface_hub_is_respected(hub, client):
    locks = client.cache / ".locks/models--a--b"
    locks.mkdir(parents=True)
    with WeakFileLock(locks / f"{BLOB}.lock"):
        process = client.start()
        wait_for(process, "waiting for another download")
        assert not hub.downloads()
    assert client.finish(process).path.read_bytes() == WEIGHTS


def test_a_renamed_repository_is_followed(hub, client):
    def redirect(request, reply):
        if "/old/" in request.path:
            return Reply(
                307, b"moved", {"Location": request.path.replace("/old/", "/b/") + "?recursive=true"}
            )

    hub.tamper = redirect
    assert client.fetch("a/old").path.read_bytes() == WEIGHTS


def test_endless_or_odd_redirects_are_refused(hub, client, tmp_path):
    hub.tamper = lambda *_: Reply(302, headers={"Location": "/again"})
    assert "redirected more than 10 times" in client.fetch().error("network")
    (tmp_path / "local").write_bytes(WEIGHTS)
    change_storage_replies(hub, status=302, headers={"Location": (tmp_path / "local").as_uri()})
    assert "not HTTPS" in client.fetch().error("network")


def test_an_endless_listing_is_refused(hub, client):
    link = {"Link": '</other>; rel="prev", <?again>; rel="next"'}
    hub.tamper = lambda request, _: Reply(200, b"[]", link) if "/tree/" in request.path else None
    assert "1,000 pages" in client.fetch().error("unsupported")


@pytest.mark.parametrize("path", ["../../../../m.gguf", "x/../../m.gguf", "{tmp}/m.gguf", "..\\m.gguf"])
def test_file_names_cannot_leave_the_cache(hub, client, tmp_path, path):
    path = path.format(tmp=tmp_path)
    hub.publish("a/b", {path: WEIGHTS})
    assert "outside the cache" in client.fetch().error("bad_file")
    index = json.dumps({"weight_map": {"x": path}}).encode()
    hub.publish("a/b", {"config.json": b"{}", "model.safetensors.index.json": index, path: WEIGHTS})
    assert "outside the cache" in client.fetch().error("bad_file")
    assert not list(tmp_path.rglob("*m.gguf"))


def test_hashes_and_commits_cannot_leave_the_cache(hub, client, tmp_path):
    change_listing(hub, lambda entry: entry["lfs"].update(oid="../../../".ljust(64, "a")))
    assert "no valid checksum" in client.fetch().error("network")
    hub.tamper = lambda *_: Reply(200, json.dumps({"sha": "../../../".ljust(40, "a")}).encode())
    assert "is not a model's description" in client.fetch().error("network")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "body", [b"<html>", b"{}", b'[{"type": "file", "size": -1}]', b"[" * 200 + b"]" * 200]
)
def test_a_listing_that_is_none(hub, client, body):
    hub.tamper = lambda request, _: Reply(200, body) if "/tree/" in request.path else None
    assert "is not a list of files" in client.fetch().error("network")
