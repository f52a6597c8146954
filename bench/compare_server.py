#!/usr/bin/env python3
"""Times `quern serve` against llama.cpp's or ik_llama.cpp's server, with many streaming clients.

Each round starts each server afresh. Every client then asks for replies of a fixed length, one after another,
to prompts of random tokens. The speed is all clients' generated tokens over the whole time, prompts included.

With --soak, quern alone serves 64 clients, which leave a tenth of their replies at a random moment. Each
reply must be what its request got alone. Resident memory must not grow in the second half.
"""

import argparse
import asyncio
import json
import random
import shlex
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from compare import QUERN, alternate

HOST = "127.0.0.1"
SLACK_MEBIBYTES = 32  # for the threads of 64 connections, which come and go
Body = dict[str, Any]


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def resident_mebibytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024

    def is_ready(self) -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            direct.open(f"http://{HOST}:{self.port}/health", timeout=5).close()
        except OSError:
            return False
        return True

    async def complete(self, body: Body) -> list[bytes]:
        """The events. They are parsed afterwards, if at all, to leave the processor to the server."""
        data = json.dumps(body | {"stream": True, "stream_options": {"include_usage": True}}).encode()
        head = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        reader, writer = await asyncio.open_connection(HOST, self.port, limit=2**24)
        try:
            writer.write(f"{head}Connection: close\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data)
            # So the system wakes this process once for many tokens. The end of the stream still wakes it.
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 16384)
            response = await reader.read()
        finally:
            writer.close()
        if not response.startswith(b"HTTP/1.1 200"):
            sys.exit(f"error: the server answered:\n{response[:2000].decode(errors='replace')}")
        # Each of these servers ends a chunk where an event ends.
        return [line[6:] for line in response.split(b"\n") if line.startswith(b"data: {")]


@contextmanager
def running(command: list[str]) -> Iterator[Server]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([*command, "--host", HOST, "--port", str(port)], stdout=log, stderr=log)
        try:
            server = Server(port, process.pid)
            while process.poll() is None and not server.is_ready():
                time.sleep(0.05)
            if process.poll() is None:
                yield server
        finally:
            status = process.poll()
            process.kill()
            process.wait()
            if status is not None:
                log.seek(0)
                sys.exit(
                    f"error: {shlex.join(command)} ended:\n{log.read()[-2000:].decode(errors='replace')}"
                )


def request(chance: random.Random, prompt: int, generated: int) -> Body:
    # Most vocabularies have whole ASCII characters here, and some servers fail on half a character.
    tokens = [chance.randrange(40, 90) for _ in range(prompt)]
    return {"prompt": tokens, "max_tokens": generated, "ignore_eos": True, "seed": chance.randrange(2**31)}


def generated_tokens(events: list[bytes]) -> int:
    for event in map(json.loads, reversed(events)):
        if event.get("usage"):
            return int(event["usage"]["completion_tokens"])
    sys.exit(f"error: a reply has no usage, and ends with {events[-1:]}")


async def tokens_per_second(server: Server, arguments: argparse.Namespace) -> float:
    chance = random.Random(0)

    async def client(replies: int, length: int) -> int:
        bodies = [request(chance, arguments.prompt, length) for _ in range(replies)]
        return sum([generated_tokens(await server.complete(body)) for body in bodies])

    await asyncio.gather(*(client(1, 4) for _ in range(arguments.clients)))
    start = time.perf_counter()
    counts = await asyncio.gather(
        *(client(arguments.replies, arguments.generated) for _ in range(arguments.clients))
    )
    seconds = time.perf_counter() - start
    if set(counts) != {arguments.replies * arguments.generated}:
        sys.exit(f"error: the clients got {counts} tokens, which is not what they asked for")
    return sum(counts) / seconds


def compare(arguments: argparse.Namespace, commands: dict[str, list[str]]) -> None:
    def measure(command: list[str]) -> float:
        with running(command) as server:
            return asyncio.run(tokens_per_second(server, arguments))

    label = f"{arguments.model.stem}, {arguments.clients} clients, {arguments.prompt} + {arguments.generated}"
    speeds = alternate(
        label, {name: partial(measure, words) for name, words in commands.items()}, arguments.rounds
    )
    peers = [speed for name, speed in speeds.items() if name != QUERN]
    ratio = f"{speeds[QUERN] / max(peers):.2f}" if peers else ""
    print(f"| Test | {' | '.join(speeds)} | Ratio |\n| --- |{' ---: |' * (len(speeds) + 1)}")
    print(f"| {label} | {' | '.join(f'{speed:,.1f}' for speed in speeds.values())} | {ratio} |")


def reply_of(events: list[bytes]) -> tuple[str, int, int]:
    *chunks, last = map(json.loads, events)
    if "usage" not in last or len({chunk["id"] for chunk in [*chunks, last]}) != 1:
        sys.exit(f"error: a reply has failed, or holds another's events: {last}")
    text = "".join(chunk["choices"][0]["text"] for chunk in chunks)
    return text, last["usage"]["prompt_tokens"], last["usage"]["completion_tokens"]


async def soak(server: Server, arguments: argparse.Namespace) -> list[str]:
    """What went wrong."""
    chance = random.Random(0)
    bodies = [request(chance, 4 + index, chance.randint(8, 24)) for index in range(arguments.clients)]
    alone = [reply_of(await server.complete(body)) for body in bodies]
    counts: Counter[str] = Counter()
    start, last_wait = time.monotonic(), 0.05

    def is_own(reply: tuple[str, int, int], index: int) -> bool:
        # A GPU rounds differently in a batch, which can turn a choice. No two prompts are equally long.
        return reply == alone[index] if arguments.device == "cpu" else reply[1:] == alone[index][1:]

    async def client() -> None:
        nonlocal last_wait
        while (asked := time.monotonic()) < start + arguments.soak:
            index = chance.randrange(len(bodies))
            patience = chance.uniform(0, last_wait) if chance.random() < 0.1 else None
            try:
                reply = reply_of(await asyncio.wait_for(server.complete(bodies[index]), patience))
            except TimeoutError:
                counts["left"] += 1
                continue
            last_wait = time.monotonic() - asked
            counts["right" if is_own(reply, index) else "wrong"] += 1

    sizes: list[float] = []

    def report() -> None:
        sizes.append(server.resident_mebibytes())
        outcomes = ", ".join(f"{counts[name]} {name}" for name in ["right", "wrong", "left"])
        print(
            f"{time.monotonic() - start:5.0f} s: {sizes[-1]:.1f} MiB; {outcomes}",
            flush=True,
        )

    clients = asyncio.gather(*(client() for _ in range(arguments.clients)))
    while not clients.done():
        await asyncio.wait([clients], timeout=arguments.soak / 10)
        report()
    await clients
    faults = {
        "its memory grew": max(sizes) > max(sizes[: len(sizes) // 2 + 1]) + SLACK_MEBIBYTES,
        "a reply was wrong": counts["wrong"] > 0,
        "it was too short for clients both to finish and to leave": not (counts["right"] and counts["left"]),
        "the server no longer answers": not server.is_ready(),
    }
    return [fault for fault, is_found in faults.items() if is_found]


def commands_for(arguments: argparse.Namespace) -> dict[str, list[str]]:
    slots = arguments.slots or (8 if arguments.soak else arguments.clients)
    shared = ["-m", str(arguments.model), "-t", str(arguments.threads), "-np", str(slots)]
    own = ["--device", arguments.device, "-c", str(arguments.context), "--queue", str(2 * arguments.clients)]
    commands = {QUERN: [arguments.quern, "serve", *shared, *own]}
    # A peer's -c is for all of its slots.
    theirs = ["-c", str(arguments.context * slots), "-ngl", "0" if arguments.device == "cpu" else "999"]
    for name, command in arguments.peer:
        program, *options = shlex.split(command)
        commands[name] = [program, *shared, *theirs, *options]
    return commands


def main() -> None:
    build = Path(__file__).resolve().parent.parent / "build/release"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="a GGUF file, with a vocabulary")
    parser.add_argument(
        "--peer",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "COMMAND"),
        help='a llama-server and its own options, as in: ik "path/llama-server -rtr"; may be repeated',
    )
    parser.add_argument("--quern", default=str(build / "bin/quern"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--clients", type=int, help="8, or 64 in a soak")
    parser.add_argument("--slots", type=int, help="one for each client, or 8 in a soak")
    parser.add_argument("--context", type=int, default=512, help="tokens in each slot")
    parser.add_argument("--prompt", type=int, default=16, help="tokens in a prompt")
    parser.add_argument("--generated", type=int, default=128, help="tokens in a reply")
    parser.add_argument("--replies", type=int, default=2, help="for each client in a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--soak", type=float, metavar="SECONDS")
    arguments = parser.parse_args()
    arguments.clients = arguments.clients or (64 if arguments.soak else 8)
    commands = commands_for(arguments)
    if not arguments.soak:
        return compare(arguments, commands)
    with running(commands[QUERN]) as server:
        if faults := asyncio.run(soak(server, arguments)):
            sys.exit(f"error: the soak has failed: {'; '.join(faults)}")


if __name__ == "__main__":
    main()
