"""`quern worker` as a process, and a relay that counts what passes to one."""

import socket
import subprocess
import threading

from program import default_signals


class Worker:
    """It has a thread, and its own cache."""

    def __init__(self, quern, cache, *options, under=()):
        words = [*under, quern.path, "worker", "--port", 0, "-t", 1, *options]
        self.process = subprocess.Popen(
            list(map(str, words)),
            stderr=subprocess.PIPE,
            text=True,
            env=quern.environment | {"QUERN_CACHE": str(cache)},
            preexec_fn=default_signals,
        )
        line = self.process.stderr.readline()
        assert line.startswith("offering "), line
        self.names = line.split()[1].split(",")
        self.name, self.port = self.names[0], int(self.names[0].rsplit(":", 1)[1])

    def wait_for_clients(self, count):
        while (line := self.process.stderr.readline()) != f"clients: {count}\n":
            assert line.startswith("clients: "), line

    def kill(self):
        if not self.process.stderr.closed:
            self.process.kill()
            assert "Sanitizer" not in self.process.communicate()[1]


class Relay:
    """Reads HTTP/2's frames as they pass, and notes the size of each gRPC message."""

    def __init__(self, worker):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.name = f"remote:127.0.0.1:{self.listener.getsockname()[1]}"
        self.requests, self.replies = [], []
        threading.Thread(target=self.accept, args=[worker.port], daemon=True).start()

    def accept(self, port):
        while True:
            near, far = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for arguments in [(near, far, self.requests, 24), (far, near, self.replies, 0)]:
                threading.Thread(target=self.forward, args=arguments, daemon=True).start()

    @staticmethod
    def forward(source, target, sizes, preface):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream, data = source.makefile("rb"), bytearray()
        try:
            target.sendall(stream.read(preface))
            while header := stream.read(9):
                payload = stream.read(int.from_bytes(header[:3], "big"))
                data += payload if header[3] == 0 else b""
                while len(data) >= 5 and len(data) >= 5 + (size := int.from_bytes(data[1:5], "big")):
                    sizes.append(size)
                    del data[: 5 + size]
                target.sendall(header + payload)
            target.shutdown(socket.SHUT_WR)
        except OSError:
            pass
