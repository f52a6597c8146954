"""The package's interface, on a model whose replies are known."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest
from marks import slow
from tokenizer_checks import write_vocabulary

NODE = Path(__file__).resolve().parents[2] / "build/emscripten"
LOAD = "window.model = await quern.load(await fetchFile(given.path), {...watched, ...given.options});"
YES = "return textOf(model.chat(ask('?')));"
NO_RELAXED_SIMD = """
const {validate} = WebAssembly;
WebAssembly.validate = bytes => !bytes.join().includes('253,128,2') && validate(bytes);
"""
# What makes the loader choose each build.
BUILDS = {"": "", "-simd128": NO_RELAXED_SIMD, "-64": "Object.defineProperty(file, 'size', {value: 5e9});"}


def load(tab, model, **options):
    path = tab.serve(f"/{model.name}", model)
    return tab.run(LOAD + "return model;", path=path, options=options)


@pytest.mark.parametrize("suffix", BUILDS)
@pytest.mark.parametrize("name", ["threads", "single"])
def test_the_loader_picks_each_build_and_it_runs(open_tab, scripted, name, suffix):
    tab = open_tab(isolated=name == "threads", build=name + suffix)
    backend = tab.run(
        f"const file = await fetchFile(given.path); {BUILDS[suffix]}"
        "window.model = await quern.load(file, {...watched, threads: 2}); return model.backend;",
        path=tab.serve("/m.gguf", scripted),
    )
    assert (backend["device"], backend["build"]) == ("cpu", name + suffix)
    assert backend["threads"] == (2 if name == "threads" else 1)
    assert "software adapter" in backend["reason"]
    assert ("COOP and COEP" in backend["reason"]) == bool(tab.warnings()) == (name == "single")
    assert ("lacks relaxed SIMD" in backend["reason"]) == (suffix == "-simd128")
    assert ("takes 4.7 GiB" in backend["reason"]) == (suffix == "-64")
    assert tab.run(YES) == "Yes€!"


def test_the_conformance_suite_passes_without_relaxed_simd(open_tab):
    tab = open_tab(isolated=False, build="single-simd128")
    report = tab.run(NO_RELAXED_SIMD + "return quern.check({device: 'cpu'});")
    assert report["backend"]["build"] == "single-simd128"
    assert report["passed"] > 500 and report["failed"] == report["skipped"] == 0, report["failures"]


def test_the_single_threaded_module_is_small(package, need):
    need("single")
    if package.parent.name == "web-short":
        pytest.skip("the short build is not optimised")
    files = package.glob("wasm/quern-single.*")
    assert 500_000 < sum(len(gzip.compress(file.read_bytes())) for file in files) <= 1_500_000


def test_the_single_threaded_module_itself_starts_no_thread(tab, scripted):
    tab.before_worker(
        "addEventListener('message', ({data}) => data.request?.threads && (data.request.threads = 8));"
    )
    assert load(tab, scripted)["backend"]["threads"] == 1
    assert tab.run(YES) == "Yes€!"


HEAP_IN_RESULTS = """
const {instantiate} = WebAssembly, post = postMessage;
let memory;
WebAssembly.instantiate = async (module, imports) => {
  const instance = await instantiate(module, imports);
  memory = instance.exports.memory;
  return instance;
};
self.postMessage = message => {
  if (message.value?.task) message.value.parameters = memory.buffer.byteLength;
  post(message);
};
"""


@pytest.mark.parametrize(("device", "most"), [("cpu", 1.5), pytest.param("webgpu", 0.5, marks=slow)])
def test_the_heap_never_holds_a_second_copy(tab, smollm2, device, most):
    """A heap never shrinks, and grows by a fifth more than it must."""
    tab.before_worker(HEAP_IN_RESULTS)
    paths = [tab.serve(f"/{file.name}", file) for file in smollm2.iterdir() if file.is_file()]
    model = tab.run(
        "const files = await Promise.all(given.paths.map(fetchFile));"
        "return quern.load(files, {device: given.device, contextTokens: 64});",
        paths=paths,
        device=device,
    )
    assert model["parameters"] < most * model["weightBytes"]
    assert model["parameters"] % 65536 == 0


NO_ROOM_IN_32_BITS = """
const {compileStreaming} = WebAssembly;
const refuse = async () => { throw new RangeError('WebAssembly.Memory(): could not allocate memory'); };
WebAssembly.compileStreaming = response => {
  if (!response.url.includes('-64')) WebAssembly.instantiate = refuse;
  return compileStreaming(response);
};
"""


def test_running_out_of_memory_leads_to_the_memory64_build(tab, package, scripted):
    tab.before_worker(NO_ROOM_IN_32_BITS)
    tab.serve("/wasm/quern-single-64.wasm", package / "absent")
    error = tab.error(LOAD, path=tab.serve("/m.gguf", scripted))
    assert "memory64 build could not be fetched" in error["message"] and error["code"] == "out_of_memory"
    # Only the loader is tested here, so any module will do.
    for ending in ["js", "wasm"]:
        tab.serve(f"/wasm/quern-single-64.{ending}", package / f"wasm/quern-single.{ending}")
    backend = load(tab, scripted)["backend"]
    assert backend["build"] == "single-64" and "do not fit in 4 GiB" in backend["reason"]


def test_generating(tab, scripted):
    model = load(tab, scripted, contextTokens=64)
    assert (model["task"], model["name"], model["contextTokens"]) == ("text", "scripted.gguf", 64)
    *pieces, last = tab.run("return all(model.chat(ask('?')));")
    assert [piece["tokens"] for piece in pieces] == [1, 2, 3, 4, 5, 6]
    assert (last["summary"]["finish"], last["summary"]["generatedTokens"]) == ("end", 6)

    def complete(prompt, **options):
        script = "return all(model.complete(given.prompt, given.options));"
        pieces = tab.run(script, prompt=prompt, options=options)
        return "".join(piece["text"] for piece in pieces), pieces[-1]["summary"]["finish"]

    assert complete("a", maxTokens=3) == ("bab", "length")
    assert complete("a", stop=["ab"]) == ("b", "stop")
    assert complete("a")[1] == "context"
    assert complete("x", temperature=0, maxTokens=5) == ("11111", "length")
    assert complete("x", topP=0, temperature=2, maxTokens=20) == ("1" * 20, "length")
    first, again, other = (complete("x", seed=seed, maxTokens=30) for seed in [1, 1, 2])
    assert first == again != other != complete("x", maxTokens=30)
    assert tab.error("await all(model.complete('x'.repeat(99)));")["code"] == "context_full"
    assert "topK is NaN" in tab.error("await all(model.complete('x', {topK: NaN}));")["message"]
    both = "return Promise.all([model.complete('a', {maxTokens: 2}), model.chat(ask('?'))].map(textOf));"
    assert tab.run(both) == ["ba", "Yes€!"]
    speeds = tab.run("return model.benchmark({promptTokens: 8, generatedTokens: 4, repetitions: 2});")
    assert [len(values) for values in speeds.values()] == [2, 2] and min(*speeds["prompt"]) > 0


# The cache holds what the worker went on to generate, so the next call shows how far it got.
ABORT = """
const user = new AbortController();
let name = 'none';
try {
  for await (const piece of model.complete('a', {signal: user.signal})) {
    if (piece.tokens < 3) continue;
    if (given.leave) break;
    user.abort();
  }
} catch (error) { name = error.name; }
const pieces = await all(model.complete('ab'.repeat(1000), {maxTokens: 1}));
return [name, pieces.at(-1).summary.reusedTokens];
"""
SLOW_WORKER = """
const post = postMessage;
self.postMessage = message => {
  for (const end = performance.now() + 5; message.token && performance.now() < end;);
  post(message);
};
"""


@pytest.mark.parametrize("has_jspi", [True, False])
@pytest.mark.parametrize("build", ["threads", "single"])
def test_an_abort_stops_the_worker(open_tab, scripted, build, has_jspi):
    tab = open_tab(isolated=build == "threads", build=build)
    tab.before_worker(SLOW_WORKER + ("" if has_jspi else "delete WebAssembly.Suspending;"))
    model = load(tab, scripted, contextTokens=2048, threads=2)
    assert ("lacks JSPI" in model["backend"]["reason"]) != has_jspi
    name, generated = tab.run(ABORT, leave=has_jspi)
    assert name == ("none" if has_jspi else "AbortError")
    assert 3 <= generated < 1000


def test_a_policy_against_blob_urls_stops_nothing_and_is_reported(tab, scripted):
    tab.site.extra_headers["Content-Security-Policy"] = "connect-src 'self'"
    tab.before_worker(SLOW_WORKER)
    load(tab, scripted)
    assert tab.run("return textOf(model.complete('a', {...watched, maxTokens: 60}));") == "ba" * 30
    (warning,) = tab.warnings()
    assert "add blob: to connect-src" in warning


def test_closing_fails_calls(tab, scripted):
    load(tab, scripted)
    assert tab.error("for await (const _ of model.complete('a')) model.close();")["code"] == "cancelled"
    assert "was closed" in tab.error(YES)["message"]
    assert (
        tab.error("await quern.load('scripted.gguf', {signal: AbortSignal.abort()});")["name"] == "AbortError"
    )


def test_a_named_device_that_cannot_be_used_fails_before_any_download(tab, hub):
    tab.before_worker("delete WorkerNavigator.prototype.gpu;")
    error = tab.error("await quern.load('owner/name', {device: 'webgpu', hubUrl: given.hub});", hub=hub.url)
    assert error["code"] == "device" and "has no WebGPU" in error["message"] and hub.requests == []
    assert "since this browser has no WebGPU" in tab.run("return quern.chooseBackend();")["reason"]
    assert tab.error("await quern.chooseBackend({device: 'cuda'});")["code"] == "invalid_argument"


def test_auto_says_when_webgpu_failed(tab, scripted):
    tab.serve(
        "/src/gpu.js",
        """export const Gpu = {open: () => ({
          description: 'Broken GPU', isSoftware: false, close() {},
          handle() { throw new Error('it is lost'); },
        })};""",
    )
    assert tab.run("return quern.chooseBackend();")["device"] == "webgpu"
    backend = load(tab, scripted)["backend"]
    assert backend["device"] == "cpu" and "loading on WebGPU failed" in backend["reason"]
    assert "it is lost" in backend["reason"] and "it is lost" in tab.warnings()[-1]
    assert tab.run(YES) == "Yes€!"
    assert "it is lost" in tab.error(LOAD, path="/scripted.gguf", options={"device": "webgpu"})["message"]


def test_an_abort_does_not_wait_for_a_recording_to_be_decoded(tab):
    script = """const {wrapModel} = await import('/src/models.js');
    OfflineAudioContext.prototype.decodeAudioData = () => new Promise(() => {});
    const speech = wrapModel(null, '', {}, {task: 'speech'});
    await all(speech.transcribe(new Blob(), {signal: AbortSignal.timeout(10)}));"""
    assert tab.error(script)["name"] == "TimeoutError"


@pytest.mark.parametrize("architecture, kind", [("bert", "embedding"), ("resnet", "image")])
def test_other_kinds_of_model_are_refused_by_name(tab, tmp_path, architecture, kind):
    model = write_vocabulary(tmp_path / "other.gguf", architecture)
    error = tab.error(LOAD, path=tab.serve("/m.gguf", model), options={})
    assert error["code"] == "unsupported" and f"this is an {kind} model" in error["message"]


def test_a_missing_module_is_named(tab, scripted):
    error = tab.error(LOAD, path=tab.serve("/m.gguf", scripted), options={"wasmUrl": "/elsewhere"})
    assert "/elsewhere/quern-single.wasm" in error["message"] and "404" in error["message"]


def test_npm_packs_a_package_whose_types_work(package, tmp_path):
    def node(script, *arguments):
        words = [NODE / "bin/node", NODE / "lib/node_modules" / script, *arguments]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)

    packed = node("npm/bin/npm-cli.js", "pack", package, "--offline", "--json", "--cache", tmp_path / "npm")
    assert packed.returncode == 0, packed.stderr
    (archive,) = json.loads(packed.stdout)
    modules = {f"wasm/{path.name}" for path in package.glob("wasm/*.wasm")}
    assert {file["path"] for file in archive["files"]} >= {"LICENSE", "src/worker.js", *modules}
    (tmp_path / "node_modules").mkdir()
    subprocess.run(["tar", "xf", archive["filename"]], cwd=tmp_path, check=True)
    (tmp_path / "package").rename(tmp_path / "node_modules/quern")
    (tmp_path / "user.mts").write_text(
        """import {load} from 'quern';
        const model = await load('owner/name');
        if (model.task === 'text') for await (const piece of model.chat([])) piece.text.trim();
        if (model.task === 'speech') model.chat([]);"""
    )
    options = "--strict --noEmit --module nodenext --target es2022 --skipDefaultLibCheck"
    (problem,) = node("typescript/bin/tsc", *options.split(), "user.mts").stdout.splitlines()
    assert problem.startswith("user.mts(4,") and "'chat' does not exist on type 'SpeechModel'" in problem
