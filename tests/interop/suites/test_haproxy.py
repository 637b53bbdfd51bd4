"""HAProxy in front of a primary and its replica."""

import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from proxies import haproxy
from servers import HOST, PATIENCE_SECONDS, Server, Servers, Word, wait_for

# Running it twice shows, as does losing a run.
APPEND = "redis.call('INCR', 'total') return redis.call('RPUSH', KEYS[1], ARGV[1])"
WRITERS = 4
MOST_WRITES = 200_000


def follow(replica: Server, primary: Server) -> None:
    client = replica.client()
    wait_for("loading", lambda: not client.info("persistence")["loading"])
    client.replicaof(HOST, primary.port)
    wait_for("the link", lambda: client.info("replication")["master_link_status"] == "up")


def terminate(node: Server) -> None:
    node.process.terminate()
    assert node.process.wait(PATIENCE_SECONDS) == 0


@contextmanager
def writers(proxy: Server, sha: str) -> Iterator[list[int]]:
    """Gives how many writes each has had acknowledged. Each sends a write again until it is answered."""
    acknowledged, stop = [0] * WRITERS, threading.Event()

    def write(writer: int) -> None:
        client = proxy.client(retry=Retry(NoBackoff(), 0), socket_timeout=PATIENCE_SECONDS)
        while not stop.is_set() and acknowledged[writer] < MOST_WRITES:
            try:
                length = client.evalsha(sha, 1, f"log:{writer}", acknowledged[writer])
            except (redis.ConnectionError, redis.ReadOnlyError):
                client.connection_pool.disconnect()
                stop.wait(0.02)
                continue
            acknowledged[writer] += 1
            if length != acknowledged[writer]:
                stop.set()
                pytest.fail(f"write {acknowledged[writer]} of writer {writer} came in place {length}")
            stop.wait(0.001)

    with ThreadPoolExecutor(WRITERS) as pool:
        running = [pool.submit(write, writer) for writer in range(WRITERS)]
        try:
            yield acknowledged
        finally:
            stop.set()
            for writer in running:
                writer.result()


def test_a_rolling_restart_loses_no_write_and_runs_none_twice(servers: Servers) -> None:
    def start_again(node: Server, *flags: Word) -> Server:
        ports = ("--port", node.port, "--metrics-port", node.metrics_port)
        return servers.moonshard(*ports, *flags, folder=node.folder)

    primary, replica = servers.moonshard("--shards", 2), servers.moonshard("--shards", 3)
    follow(replica, primary)
    sha = primary.client().script_load(APPEND)
    proxy = haproxy(servers, primary, replica)
    proxy.wait_for_log("node2 is DOWN")

    with writers(proxy, sha) as acknowledged:

        def wait_for_progress() -> None:
            goals = [count + 100 for count in acknowledged]
            wait_for("writes", lambda: all(map(int.__ge__, acknowledged, goals)))

        wait_for_progress()
        terminate(replica)
        replica = start_again(replica)
        follow(replica, primary)
        for _ in range(2):
            wait_for_progress()
            terminate(primary)
            replica.client().replicaof("NO", "ONE")
            wait_for_progress()
            primary, replica = replica, start_again(primary)
            follow(replica, primary)
        wait_for_progress()

    terminate(primary)
    survivor = replica.client()
    assert survivor.get("total") == b"%d" % sum(acknowledged)
    for writer, count in enumerate(acknowledged):
        assert survivor.lrange(f"log:{writer}", 0, -1) == [b"%d" % number for number in range(count)]


def test_a_second_primary_gets_no_connections_while_the_first_is_up(servers: Servers) -> None:
    first, second = servers.moonshard(), servers.moonshard()
    proxy = haproxy(servers, first, second)
    for _ in range(10):
        proxy.client().incr("count")
    assert {node.client().get("count") for node in (first, second)} == {b"10", None}


def test_checks_name_the_tenant_and_show_the_token(servers: Servers) -> None:
    first, second = (servers.moonshard("--metrics-token", "sesame") for _ in range(2))
    second.client().execute_command("TENANT", "CREATE", "acme")
    proxy = haproxy(servers, first, second, TENANT="acme", METRICS_TOKEN="sesame")
    proxy.wait_for_log("node1 is DOWN.* code: 503")
    assert proxy.client().info()["run_id"] == second.client().info()["run_id"]


@pytest.mark.parametrize("version", ["send-proxy", "send-proxy-v2"])
def test_nodes_see_the_real_client(servers: Servers, version: str) -> None:
    source, origin = "127.0.0.2", "127.0.0.3"
    first, second = (servers.moonshard("--proxy-protocol-from", source) for _ in range(2))
    proxy = haproxy(servers, first, second, SEND_PROXY=version, SOURCE=source)
    with socket.create_connection((HOST, proxy.port), PATIENCE_SECONDS, (origin, 0)) as client:
        client.sendall(b"PING\r\n")
        assert client.recv(100) == b"+PONG\r\n"
        addresses = [entry["addr"] for node in (first, second) for entry in node.client().client_list()]
        assert f"{origin}:{client.getsockname()[1]}" in addresses
