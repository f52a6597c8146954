"""Hub names, downloads and the cache. These need no WebAssembly module."""

import hashlib
import json
import threading

import pytest
from mock_hub import Reply

WEIGHTS = "weights " * 100_000
OPEN = """
const {openSource} = await import('/src/source.js');
const open = async (options = {}) => {
  const model = await openSource(given.source, {...watched, hubUrl: given.hub, ...given.options, ...options});
  const texts = model.files.map(async ({name, data}) => [name.split('/').pop(), await data.text()]);
  return {...model, files: Object.fromEntries(await Promise.all(texts))};
};
"""
FOLDER = """
const folderAt = async (...names) => {
  let folder = await navigator.storage.getDirectory();
  for (const name of names) folder = await folder.getDirectoryHandle(name, {create: true});
  return folder;
};
const write = async (folder, name, text) => {
  const writable = await (await folder.getFileHandle(name, {create: true})).createWritable();
  await writable.write(text);
  await writable.close();
};
const root = await folderAt('quern', '1');
"""


@pytest.fixture
def tab(open_tab):
    return open_tab()


@pytest.fixture
def fetch(tab, hub):
    hub.publish("owner/name", {"m-Q8_0.gguf": WEIGHTS.encode(), "m-Q4_0.gguf": b"four"})

    def fetch(source="owner/name:Q8_0", fails=False, **options):
        run = tab.error if fails else tab.run
        return run(OPEN + "return open();", source=source, hub=hub.url, options=options)

    return fetch


def stored_names(tab):
    return tab.run(FOLDER + "return (await all(root.values(), entry => all(entry.keys()))).flat();")


def unreachable(request, reply):
    return Reply(503)


def test_a_download_reports_progress_and_happens_once(tab, hub, fetch):
    assert fetch()["files"] == fetch()["files"] == {"m-Q8_0.gguf": WEIGHTS}
    assert hub.downloads() == ["m-Q8_0.gguf"] and tab.warnings() == []
    steps = tab.run("return heard.progress;")
    assert steps[-1] == {"what": "downloading", "unit": "bytes", "done": len(WEIGHTS), "total": len(WEIGHTS)}


def test_listing_and_removal(tab, hub, fetch):
    fetch(), fetch("owner/name:q4_0")
    url = f"{hub.url}/owner/name"
    entry = {"url": url, "bytes": len(WEIGHTS) + 4, "files": ["m-Q8_0.gguf", "m-Q4_0.gguf"]}
    assert tab.run("return quern.listCache();") == [entry]
    assert [tab.run("return quern.removeFromCache(given.url);", url=url) for _ in range(2)] == [True, False]
    assert tab.run("return quern.listCache();") == stored_names(tab) == []


def test_the_cache_serves_when_the_hub_does_not(tab, hub, fetch):
    fetch()
    hub.tamper = unreachable
    assert fetch()["files"] == {"m-Q8_0.gguf": WEIGHTS}
    (warning,) = tab.warnings()
    assert "using the cached copy of owner/name" in warning and "503" in warning
    assert fetch("owner/name:Q4_0", fails=True)["code"] == "network"


def test_a_slow_hub_does_not_hold_up_a_cached_model(tab, hub, fetch):
    fetch()
    release = threading.Event()
    hub.tamper = lambda request, reply: Reply(body=reply.body, stop_after=1, hold=release)
    assert fetch()["files"] == {"m-Q8_0.gguf": WEIGHTS}
    release.set()
    assert "slow to answer" in tab.warnings()[0]


def test_an_update_replaces_the_file_unless_it_fails(tab, hub, fetch):
    fetch()
    hub.publish("owner/name", {"m-Q8_0.gguf": b"newer"})
    hub.tamper = lambda request, reply: request.at_storage and Reply(500)
    assert fetch()["files"] == {"m-Q8_0.gguf": WEIGHTS} and "out of date" in tab.warnings()[0]
    hub.tamper = None
    assert fetch()["files"] == {"m-Q8_0.gguf": "newer"} and len(stored_names(tab)) == 2


def test_a_broken_transfer_goes_on(hub, fetch):
    def cut(request, reply):
        if request.at_storage and "range" not in request.headers:
            reply.body = reply.body[:300_000]

    hub.tamper = cut
    assert fetch()["files"] == {"m-Q8_0.gguf": WEIGHTS}
    assert hub.requests[-1].headers["range"] == "bytes=300000-"


@pytest.mark.parametrize("by_url", [False, True])
def test_a_truncated_download_is_not_kept(tab, hub, fetch, by_url):
    cut = Reply(body=WEIGHTS.encode(), stop_after=300_000) if by_url else Reply(body=b"short")
    hub.tamper = lambda request, reply: request.at_storage and cut
    source = f"{hub.url}/owner/name/resolve/main/m-Q8_0.gguf" if by_url else "owner/name:Q8_0"
    error = fetch(source, fails=True)
    assert error["code"] == "network" and "m-Q8_0.gguf" in error["message"]
    assert stored_names(tab) == []


def hold_midway(hub):
    release = threading.Event()

    def hold(request, reply):
        if request.at_storage:
            reply.stop_after, reply.hold = 300_000, release

    hub.tamper = hold
    return release


def test_an_abort_or_a_closed_page_leaves_nothing(tab, hub, fetch):
    release = hold_midway(hub)
    given = {"source": "owner/name:Q8_0", "hub": hub.url}
    script = """const user = new AbortController();
    await open({signal: user.signal, onProgress: () => user.abort()});"""
    assert tab.error(OPEN + script, **given)["name"] == "AbortError"
    assert stored_names(tab) == []

    tab.run(OPEN + "await new Promise(onProgress => open({onProgress}));", **given)
    assert stored_names(tab) != []
    tab.browser.refresh()
    release.set()
    tab.wait(lambda: tab.run("return quern.listCache();") == stored_names(tab) == [], seconds=10)


def test_two_tabs_share_one_download(tab, hub, fetch):
    release, browser = hold_midway(hub), tab.browser
    given = {"source": "owner/name:Q8_0", "hub": hub.url}
    start = OPEN + "return new Promise(onProgress => { window.opening = open({onProgress}); });"
    first = browser.current_window_handle
    assert tab.run(start, **given)["what"] == "downloading"
    browser.switch_to.new_window()
    try:
        browser.get(tab.site.url + "/page/")
        assert tab.run(start, **given)["what"] == "waiting for another download"
        release.set()
        assert tab.run("return opening;")["files"] == {"m-Q8_0.gguf": WEIGHTS}
    finally:
        browser.close()
        browser.switch_to.window(first)
    assert tab.run("return opening;")["files"] == {"m-Q8_0.gguf": WEIGHTS}
    assert hub.downloads() == ["m-Q8_0.gguf"]


def test_a_full_quota_is_reported(tab, fetch):
    tab.browser.execute_cdp_cmd(
        "Storage.overrideQuotaForOrigin", {"origin": tab.site.url, "quotaSize": 200_000}
    )
    try:
        assert fetch()["files"] == {"m-Q8_0.gguf": WEIGHTS}
    finally:
        tab.browser.execute_cdp_cmd("Storage.overrideQuotaForOrigin", {"origin": tab.site.url})
    (warning,) = tab.warnings()
    assert "cannot be cached" in warning and "storage is full" in warning
    assert stored_names(tab) == []


def test_a_url_that_cannot_be_checked_for_changes_is_reported(tab, hub, fetch):
    hub.tamper = lambda request, reply: Reply(body=b"bare")
    assert fetch(f"{hub.url}/m.gguf")["files"] == {"m.gguf": "bare"}
    (warning,) = tab.warnings()
    assert "cannot be cached" in warning and "neither ETag nor Last-Modified" in warning
    assert stored_names(tab) == []


def test_only_the_weights_that_are_read_count_towards_a_models_size(tab):
    script = """const {openSource, weightBytesOf} = await import('/src/source.js');
    const files = Object.entries(given.sizes).map(([name, size]) => new File([new Uint8Array(size)], name));
    return weightBytesOf(await openSource(files, {}));"""
    shards = {"model-00001-of-00002.safetensors": 10, "model-00002-of-00002.safetensors": 20}
    others = {"config.json": 1, "pytorch_model.bin": 100, "consolidated.safetensors": 200}
    assert tab.run(script, sizes=shards | others) == 30
    assert tab.run(script, sizes={"m-00001-of-00002.gguf": 3, "m-00002-of-00002.gguf": 4, "a.txt": 9}) == 7


def test_without_a_cache(tab, fetch):
    assert fetch(cache=False)["files"] == {"m-Q8_0.gguf": WEIGHTS}
    assert tab.warnings() == stored_names(tab) == []
    tab.run("delete StorageManager.prototype.getDirectory;")
    assert fetch()["files"] == {"m-Q8_0.gguf": WEIGHTS}
    assert "cannot write to OPFS" in tab.warnings()[0]
    assert tab.error("await quern.listCache();")["code"] == "unsupported"


@pytest.mark.parametrize(("content", "is_whole"), [("12345", True), ("1234", False)])
def test_format_1_is_read_as_documented(tab, hub, fetch, content, is_whole):
    url = f"{hub.url}/owner/name"
    file = {"path": "m-Q8_0.gguf", "version": "old", "bytes": 5, "stored": "data"}
    tab.run(
        FOLDER + "const entry = await folderAt('quern', '1', given.name);"
        "await write(entry, 'data', given.content); await write(entry, 'index.json', given.index);",
        name=hashlib.sha256(url.encode()).hexdigest(),
        content=content,
        index=json.dumps({"format": 1, "url": url, "files": [file]}),
    )
    hub.tamper = unreachable
    if is_whole:
        assert fetch()["files"] == {"m-Q8_0.gguf": content}
    else:
        assert fetch(fails=True)["code"] == "network"


def test_a_url_brings_its_shards_and_is_checked_for_changes(tab, hub, fetch):
    names = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"]
    url = f"{hub.url}/owner/split/resolve/main/{names[1]}"
    hub.publish("owner/split", dict(zip(names, [b"one", b"two"], strict=True)))
    assert list(fetch(url)["files"].values()) == ["one", "two"]
    before = set(stored_names(tab))
    hub.publish("owner/split", dict(zip(names, [b"one", b"TWO"], strict=True)))
    assert list(fetch(url)["files"].values()) == ["one", "TWO"]
    assert len(set(stored_names(tab)) - before) == 1


def test_a_sharded_folder_is_cached_once_for_all_types(tab, hub, fetch):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}})
    needed = {
        "config.json": "{}",
        "vocab.json": "{}",
        "model.safetensors.index.json": index,
        "1.safetensors": "1",
        "2.safetensors": "2",
    }
    hub.publish("owner/folder", {name: text.encode() for name, text in needed.items()} | {"other.bin": b"x"})
    hub.page_size = 2
    assert fetch("owner/folder") == {"name": "owner/folder", "path": "owner/folder", "files": needed}
    hub.tamper = unreachable
    model = fetch("owner/folder:Q8_0")
    assert (model["files"], model["type"]) == (needed, "Q8_0")


def test_wrong_names(fetch, hub):
    assert "owner/absent was not found" in fetch("owner/absent", fails=True)["message"]
    assert "choose one of Q4_0, Q8_0" in fetch("owner/name:Q6_K", fails=True)["message"]
    assert "models/absent.gguf answered HTTP 404" in fetch("models/absent.gguf", fails=True)["message"]
    assert 'hubUrl is "http://"' in fetch(fails=True, hubUrl="http://")["message"]
    hub.tamper = lambda request, reply: Reply(body=b"<html>Sign in</html>")
    assert "sign-in page" in fetch(fails=True)["message"]


def test_names_choose_the_files_that_the_program_chooses(tab, hub, fetch, native, tmp_path):
    files = [
        "X-BF16-Q4_K_M",
        "X-UD-Q4_K_M",
        "old/X.q4_k_m",
        "X-UD-Q4_K_XL",
        "X-Q4_0_IMAT",
        "X-IQ2_XXS",
        "X-f16",
    ]
    files += ["mmproj-Q8_0", "X-imatrix", "X-Q6_K-00001-of-00002", "X-Q6_K-00002-of-00002"]
    hub.publish("owner/many", {f"{name}.gguf": name.encode() for name in files})
    quants = [
        "",
        ":Q4_K_M",
        ":UD-Q4_K_M",
        ":q4_k_xl",
        ":Q4_0",
        ":iq2_xxs",
        ":F16",
        ":Q6_K",
        ":UD",
        ":Q8_0",
        ":BF16",
    ]
    chosen = []
    for index, quant in enumerate(quants):
        hub.requests.clear()
        native.error("inspect", f"owner/many{quant}", env=hub.environment(tmp_path / str(index)))
        chosen.append(sorted(hub.downloads()))
        hub.requests.clear()
        fetch(f"owner/many{quant}", fails=not chosen[-1], cache=False)
        assert sorted(hub.downloads()) == chosen[-1], quant
    assert [len(names) for names in chosen] == [1] * 7 + [2, 1, 0, 0]
