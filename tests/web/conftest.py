"""Headless Chromium, the built package on loopback, and a hub that pages may read."""

import json
import os
import runpy
import threading
import time
from pathlib import Path

import pytest
from chromium import start_chromium
from mock_hub import MockHub
from program import Program
from scripted_model import write_scripted

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = Path(os.environ.get("QUERN_PACKAGE", ROOT / "build/web/site"))
Site = runpy.run_path(str(ROOT / "web/serve.py"))["Site"]

# What scripts may use, besides `quern` and `given`. Warnings and progress of calls with `watched` are kept.
PRELUDE = """
window.quern ??= await import('/src/index.js');
window.heard ??= {warnings: [], progress: []};
const watched = {onWarning: text => heard.warnings.push(text), onProgress: step => heard.progress.push(step)};
const all = Array.fromAsync;
const textOf = async pieces => (await all(pieces)).map(piece => piece.text).join('');
const fetchFile = async path => new File([await (await fetch(path)).blob()], path.split('/').pop());
const ask = content => [{role: 'user', content}];
"""


class Tab:
    def __init__(self, browser, site, scratch):
        self.browser, self.site, self.scratch = browser, site, scratch

    def attempt(self, script, given):
        """`script` is the body of an async function."""
        outcome = self.browser.execute_script(
            f"""return (async given => {{ {PRELUDE} {script} }})(arguments[0]).then(
              value => ({{value}}), ({{name, code, message}}) => ({{thrown: {{name, code, message}}}})
            ).then(JSON.stringify);""",
            given,
        )
        return json.loads(outcome)

    def run(self, script, **given):
        outcome = self.attempt(script, given)
        assert "thrown" not in outcome, outcome["thrown"]
        return outcome.get("value")

    def error(self, script, **given):
        """The `name`, `code` and `message` of what the script throws."""
        outcome = self.attempt(script, given)
        assert "thrown" in outcome, outcome
        return outcome["thrown"]

    def warnings(self):
        return self.run("return heard.warnings.splice(0);")

    def serve(self, path, content):
        """`content` is a file or a text."""
        if isinstance(content, str):
            (self.scratch / Path(path).name).write_text(content)
            content = self.scratch / Path(path).name
        self.site.extras[path] = content
        return path

    def before_worker(self, script):
        """Runs `script` first in each of the package's workers, to make this browser like another."""
        self.serve("/src/first.js", script)
        self.serve("/src/worker.js", "import './first.js'; import './worker.js?real';")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(found => found.textContent);"
        return self.browser.execute_script(script, selector)

    def wait(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, self.find("body").text
            time.sleep(0.05)
        return result

    def wait_for(self, selector):
        """The text of the first such element. A note of an error ends the wait."""
        self.wait(lambda: self.texts(f"{selector}, .error"))
        assert self.texts(selector), self.texts(".error")
        return self.texts(selector)[0]


@pytest.fixture(scope="session")
def package():
    if not (PACKAGE / "index.html").exists():
        pytest.skip("the JavaScript package is not built: run scripts/test web")
    return PACKAGE


@pytest.fixture(scope="session")
def need(package):
    def skip_without(build):
        if not (package / f"wasm/quern-{build}.wasm").exists():
            pytest.skip(f"the WebAssembly module {build} is not built")

    return skip_without


@pytest.fixture(scope="session")
def browser(package):
    with start_chromium() as chromium:
        chromium.set_script_timeout(400)  # a software adapter builds shaders while a model loads
        yield chromium


@pytest.fixture
def open_tab(browser, package, need, tmp_path):
    """Each has an origin of its own, and so an empty cache. By default the page is a bare listing."""
    sites = []

    def open_(isolated=True, path="/page/", build=None):
        if build:
            need(build)
        site = Site(package, isolated)
        # A later site may get this port, and must not get the scripts that a test replaced.
        site.extra_headers["Cache-Control"] = "no-store"
        sites.append(site)
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        browser.get(site.url + path)
        return Tab(browser, site, tmp_path)

    yield open_
    for site in sites:
        # The system may give this port to a later site.
        browser.execute_cdp_cmd("Storage.clearDataForOrigin", {"origin": site.url, "storageTypes": "all"})
        site.shutdown()
        site.server_close()
    browser.get("about:blank")


@pytest.fixture
def tab(open_tab):
    return open_tab(isolated=False, build="single")


class OpenHub(MockHub):
    def answer(self, request):
        reply = super().answer(request)
        reply.headers |= {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "ETag, Link"}
        return reply


@pytest.fixture
def hub():
    with OpenHub() as hub:
        yield hub


@pytest.fixture(scope="session")
def scripted(package, tmp_path_factory):
    return write_scripted(tmp_path_factory.mktemp("model") / "scripted.gguf")


@pytest.fixture(scope="session")
def native(package, build, tmp_path_factory):
    return Program(build / "bin/quern", tmp_path_factory.mktemp("empty cache"))
