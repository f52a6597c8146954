#!/usr/bin/env python3
"""Serves the built package and its page on loopback."""

import argparse
import contextlib
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent.parent / "build/web/site"


class Site(ThreadingHTTPServer):
    """`extras` maps more paths to files, and `extra_headers` go with every reply."""

    request_queue_size = 64  # a page asks for all of its modules at once

    def __init__(self, folder: Path = PACKAGE, isolated: bool = True, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), partial(Handler, directory=str(folder)))
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.extras: dict[str, Path] = {}
        self.extra_headers = {"Cache-Control": "no-cache"}
        if isolated:
            self.extra_headers["Cross-Origin-Opener-Policy"] = "same-origin"
            self.extra_headers["Cross-Origin-Embedder-Policy"] = "require-corp"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # browsers hang up on purpose
            super().handle_error(request, client_address)


class Handler(SimpleHTTPRequestHandler):
    server: Site

    def translate_path(self, path: str) -> str:
        return str(self.server.extras.get(path) or super().translate_path(path))

    def end_headers(self) -> None:
        for name, value in self.server.extra_headers.items():
            self.send_header(name, value)
        super().end_headers()

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--no-isolation", action="store_true", help="send no COOP and COEP: one thread")
    arguments = parser.parse_args()
    if not (PACKAGE / "index.html").exists():
        sys.exit(f"error: {PACKAGE} has no page: build it as docs/browser.md says")
    try:
        site = Site(isolated=not arguments.no_isolation, port=arguments.port)
    except OSError as error:
        sys.exit(f"error: cannot listen on port {arguments.port}: {error.strerror}; name another with --port")
    print(f"The page is at {site.url}/", flush=True)
    with site, contextlib.suppress(KeyboardInterrupt):
        site.serve_forever()


if __name__ == "__main__":
    main()
