"""A Hugging Face hub on loopback, close enough to the real one for huggingface_hub to use it.

with MockHub() as hub:
    hub.publish("owner/name", {"config.json": b"{}", "model.safetensors": Path("weights")})
    subprocess.run([...], env=hub.environment(tmp_path))
"""

import hashlib
import json
import os
import re
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

LFS_SUFFIXES = (".gguf", ".safetensors", ".bin", ".onnx")
SETTINGS = re.compile(r"HF_|HUGGING|TRANSFORMERS_|XDG_CACHE|SSL_CERT|.*_CA_BUNDLE$|.*_PROXY$", re.IGNORECASE)


def git_hash(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def blob_name(path, content):
    return hashlib.sha256(content).hexdigest() if path.endswith(LFS_SUFFIXES) else git_hash(content)


@dataclass
class Request:
    method: str
    path: str  # decoded, without the query
    query: dict
    headers: dict  # names in lower case
    at_storage: bool


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)  # a value of None leaves a header out
    stop_after: int | None = None  # hang up after so many bytes of the body...
    hold: threading.Event | None = None  # ...or wait there for this event, and go on


def refusal(status, code, message="refused"):
    return Reply(status, b"{}", {"X-Error-Code": code, "X-Error-Message": message})


@dataclass
class Repository:
    commits: dict = field(default_factory=dict)  # commit -> path -> content
    main: str = ""
    token: str | None = None
    gated: bool = False


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        at_storage = self.server is self.server.hub.servers[1]
        request = Request(self.command, unquote(url.path), parse_qs(url.query), headers, at_storage)
        reply = self.server.hub.answer(request)
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        self.wfile.write(reply.body[: reply.stop_after])
        if reply.hold and reply.hold.wait(60):
            self.wfile.write(reply.body[reply.stop_after :])
        elif reply.stop_after is not None or "Content-Length" in reply.headers:
            self.close_connection = True

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):  # clients hang up on purpose
            super().handle_error(request, address)


class MockHub:
    """Like the real hub, it redirects requests for large files to a storage server, here on another port.

    `requests` records all that was asked. `tamper(request, reply)` may change a reply or return another.
    """

    def __init__(self, tls=None):
        self.repositories = {}
        self.requests = []
        self.tamper = None
        self.page_size = 1000
        self.blobs = {}
        self.names = {}  # (commit, path) -> the blob's name
        self.servers = [Server(("127.0.0.1", 0), Handler) for _ in range(2)]
        for server in self.servers:
            server.hub = self
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        scheme = "https" if tls else "http"
        self.url, self.storage_url = (f"{scheme}://127.0.0.1:{s.server_port}" for s in self.servers)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def environment(self, home):
        """This process's variables without its own hub, proxy and CA settings, pointed at the mock."""
        kept = {name: value for name, value in os.environ.items() if not SETTINGS.match(name)}
        return kept | {"HF_ENDPOINT": self.url, "HF_HOME": str(home)}

    def publish(self, name, files, token=None, gated=False):
        """Moves the main branch to a new commit of `files` (bytes or paths), and returns that commit.

        With `token` the repository is private, or, if `gated`, open to listing but not to download.
        """
        files = {path: data.read_bytes() if isinstance(data, Path) else data for path, data in files.items()}
        repository = self.repositories.setdefault(name, Repository())
        commit = git_hash(f"{name} {len(repository.commits)}".encode())
        for path, content in files.items():
            self.names[commit, path] = blob_name(path, content)
            self.blobs[self.names[commit, path]] = content
        repository.commits[commit] = files
        repository.main, repository.token, repository.gated = commit, token, gated
        return commit

    def downloads(self):
        """The paths, within their repositories, of the files that were asked for with GET."""
        asked = [r.path for r in self.requests if r.method == "GET" and "/resolve/" in r.path]
        return [path.split("/", 5)[5] for path in asked]

    def answer(self, request):
        self.requests.append(request)
        reply = self.route(request)
        return (self.tamper and self.tamper(request, reply)) or reply

    def route(self, request):
        if request.path.startswith("/storage/"):
            return self.content(request, request.path.removeprefix("/storage/"))
        pattern = r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)(?:/(.+))?)?"
        match = re.fullmatch(pattern, request.path, re.DOTALL)
        if not match or match[1] not in self.repositories:
            return refusal(404 if "authorization" in request.headers else 401, "RepoNotFound")
        name, action, revision, path = match.groups()
        repository = self.repositories[name]
        allowed = not repository.token or request.headers.get("authorization") == f"Bearer {repository.token}"
        if not allowed and (action == "resolve" or not repository.gated):
            return refusal(401, "GatedRepo" if repository.gated else "RepoNotFound")
        commit = repository.main if revision in (None, "main") else revision
        if commit not in repository.commits:
            return refusal(404, "RevisionNotFound")
        files = repository.commits[commit]
        if action == "tree":
            return self.tree(request, commit, files, allowed)
        if action == "resolve":
            return self.resolve(request, commit, path) if path in files else refusal(404, "EntryNotFound")
        model = {"id": name, "sha": commit, "siblings": [{"rfilename": path} for path in files]}
        return Reply(body=json.dumps(model).encode())

    def tree(self, request, commit, files, allowed):
        folders = sorted({path.rpartition("/")[0] for path in files} - {""})
        entries = [{"type": "directory", "oid": "0" * 40, "size": 0, "path": path} for path in folders]
        for path, content in files.items():
            name = self.names[commit, path]
            entries.append({"type": "file", "oid": name, "size": len(content), "path": path})
            if path.endswith(LFS_SUFFIXES):
                lfs = {"oid": name if allowed else "*" * 64, "size": len(content), "pointerSize": 134}
                entries[-1] |= {"oid": git_hash(name.encode()), "lfs": lfs}
        if request.query.get("recursive", [""])[0].lower() != "true":
            entries = [entry for entry in entries if "/" not in entry["path"]]
        start = int(request.query.get("cursor", [0])[0])
        end = start + self.page_size
        reply = Reply(body=json.dumps(entries[start:end]).encode())
        if end < len(entries):
            reply.headers["Link"] = (
                f'<{self.url}{quote(request.path)}?recursive=true&cursor={end}>; rel="next"'
            )
        return reply

    def resolve(self, request, commit, path):
        name = self.names[commit, path]
        if path.endswith(LFS_SUFFIXES):
            linked = {"X-Linked-Etag": f'"{name}"', "X-Linked-Size": len(self.blobs[name])}
            reply = Reply(302, b"Found", {"Location": f"{self.storage_url}/storage/{name}", **linked})
        else:
            reply = self.content(request, name)
        reply.headers["X-Repo-Commit"] = commit
        return reply

    def content(self, request, name):
        content, headers = self.blobs[name], {"ETag": f'"{name}"'}
        wanted = re.fullmatch(r"bytes=(\d+)-", request.headers.get("range", ""))
        if not wanted:
            return Reply(200, content, headers)
        start = int(wanted[1])
        if start >= len(content):
            return Reply(416)
        headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return Reply(206, content[start:], headers)
