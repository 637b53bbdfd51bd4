"""Starts moonshard, its peers and other programs on free loopback ports, and ends them after a test."""

import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import redis

HOST = "127.0.0.1"
# Long enough for a debug build on a loaded machine. A passing test never waits for it.
PATIENCE_SECONDS = 120
INSTALLED = Path(os.environ["MOONSHARD_INTEROP"])
MOONSHARD = Path(os.environ["MOONSHARD_BINARY"])

T = TypeVar("T")
Word = str | int | Path


def wait_for(what: str, probe: Callable[[], T | None]) -> T:
    """Polls until `probe` gives something true."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return found


def free_port() -> int:
    """For programs that cannot pick a port themselves."""
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def peer_program(peer: str, program: str) -> Path:
    """A program of one of the packages in peers.txt."""
    return INSTALLED / "peers" / peer / "bin" / program


def run(*command: Word, stdin: str = "") -> str:
    """Runs a program that must succeed, and returns all that it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=5 * PATIENCE_SECONDS,
    )
    assert done.returncode == 0, f"{words} failed:\n{done.stdout}"
    return done.stdout


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    # The working folder: it holds `log`, and is the server's `--dir`.
    folder: Path
    port: int = 0
    metrics_port: int = 0

    @property
    def url(self) -> str:
        return f"redis://{HOST}:{self.port}"

    def client(self, **options: Any) -> redis.Redis:  # noqa: ANN401
        return redis.Redis(HOST, self.port, **options)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        def search() -> re.Match[str] | None:
            assert self.process.poll() is None, f"the server ended:\n{self.log()}"
            return re.search(pattern, self.log())

        return wait_for(f"{pattern!r} in the log", search)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Servers:
    """Pass `folder` to start a server on files that the test or an earlier server wrote."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._started: list[Server] = []

    def spawn(self, command: Sequence[Word], folder: Path | None = None) -> Server:
        folder = folder or self._scratch / f"server-{len(self._started)}"
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "log").open("wb") as log:
            process = subprocess.Popen([str(word) for word in command], cwd=folder, stdout=log, stderr=log)
        self._started.append(Server(process, folder))
        return self._started[-1]

    def moonshard(self, *flags: Word, folder: Path | None = None) -> Server:
        server = self.spawn([MOONSHARD, "--port", 0, "--metrics-port", 0, "--dir", ".", *flags], folder)
        server.port = int(server.wait_for_log(r"listening on 127\.0\.0\.1:(\d+)\D")[1])
        server.metrics_port = int(server.wait_for_log(r"metrics on http://127\.0\.0\.1:(\d+)\D")[1])
        return server

    def peer(self, peer: str, *flags: Word, folder: Path | None = None) -> Server:
        """Starts `redis`, `redis6` or `valkey`."""
        port = free_port()
        program = peer_program(peer, "redis-server")
        server = self.spawn([program, "--bind", HOST, "--port", port, "--save", "", *flags], folder)
        server.port = port
        server.wait_for_log("Ready to accept connections")
        return server

    def close(self) -> None:
        for server in self._started:
            server.kill()
            # pytest shows this only for a test that failed.
            print(f"--- {server.folder}\n{server.log()}")
