"""Starts HAProxy and twemproxy on loopback, from the example files in config/."""

import socket
from collections.abc import Sequence
from pathlib import Path

from servers import HOST, Server, Servers, free_port, wait_for

CONFIG = Path(__file__).parents[2] / "config"


def await_port(server: Server, port: int) -> Server:
    def is_listening() -> bool:
        assert server.process.poll() is None, f"the proxy ended:\n{server.log()}"
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    wait_for("the proxy to listen", is_listening)
    server.port = port
    return server


def haproxy(servers: Servers, first: Server, second: Server, **variables: str) -> Server:
    """`variables` are those of haproxy.cfg, such as TENANT. Nodes count as up until their first check."""
    port = free_port()
    variables["LISTEN"] = f"{HOST}:{port}"
    for name, node in (("NODE1", first), ("NODE2", second)):
        variables |= {name: f"{HOST}:{node.port}", f"{name}_HTTP_PORT": str(node.metrics_port)}
    assignments = [f"{name}={value}" for name, value in variables.items()]
    return await_port(servers.spawn(["env", *assignments, "haproxy", "-f", CONFIG / "haproxy.cfg"]), port)


def twemproxy(servers: Servers, folder: Path, node_ports: Sequence[int]) -> Server:
    port, text = free_port(), (CONFIG / "twemproxy.yml").read_text()
    for example, actual in zip((22121, 7001, 7002, 7003), (port, *node_ports), strict=True):
        text = text.replace(f"{HOST}:{example}", f"{HOST}:{actual}")
    (folder / "twemproxy.yml").write_text(text)
    files = ["--conf-file", "twemproxy.yml", "--output", "log", "--pid-file", "pid"]
    stats = ["--stats-addr", HOST, "--stats-port", str(free_port())]
    return await_port(servers.spawn(["nutcracker", *files, *stats], folder), port)
