"""Three Sentinels watch a primary and its replica behind HAProxy, all from the example files in config/."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from proxies import CONFIG, await_port, haproxy
from servers import HOST, PATIENCE_SECONDS, Server, Servers, Word, free_port, peer_program, wait_for

LOGINS = {"default": ("app", "change-me-2"), "acme": ("acme", "change-me-4")}
ADD = "redis.call('INCR', 'total') return redis.call('SADD', 'written', ARGV[1])"
# This one is only ever sent by EVAL.
COUNT = "return redis.call('SCARD', 'written')"
WRITERS = 3
MOST_WRITES = 100_000


def connect(server: Server, tenant: str) -> redis.Redis:
    username, password = LOGINS[tenant]
    options = {"retry": Retry(NoBackoff(), 0), "socket_timeout": PATIENCE_SECONDS}
    return server.client(username=username, password=password, **options)


def start_sentinel(servers: Servers, folder: Path, primary: Server) -> Server:
    port, text = free_port(), (CONFIG / "sentinel.conf").read_text()
    for example, actual in (("port 26379", f"port {port}"), (" 7001 ", f" {primary.port} ")):
        text = text.replace(example, actual)
    folder.mkdir()
    (folder / "sentinel.conf").write_text(text.replace(" 5000\n", " 2000\n").replace(" 60000\n", " 8000\n"))
    return await_port(servers.spawn([peer_program("redis", "redis-sentinel"), "sentinel.conf"], folder), port)


def primary_seen_by(sentinel: redis.Redis, tenant: str) -> dict[str, Any]:
    state = sentinel.sentinel_master(tenant)
    assert isinstance(state, dict)
    return state


def await_link(replica: Server, primary: Server, tenant: str) -> None:
    def is_up() -> bool:
        try:
            info = connect(replica, tenant).info("replication")
        except redis.ConnectionError:
            return False
        return (info.get("master_port"), info.get("master_link_status")) == (primary.port, "up")

    wait_for(f"the link of {tenant}", is_up)


@pytest.mark.parametrize("tenant", LOGINS)
def test_a_killed_primary_is_replaced_and_rejoins(servers: Servers, tmp_path: Path, tenant: str) -> None:
    ports = [free_port(), free_port()]
    peers = " ".join(f"{HOST}:{port}" for port in ports)

    def start_node(index: int, *flags: Word) -> Server:
        common = (
            "--config",
            CONFIG / "replicated.toml",
            "--replication-peers",
            peers,
            "--port",
            ports[index],
        )
        return servers.moonshard(*common, "--shards", 2 + index, *flags, folder=tmp_path / f"node-{index}")

    first = start_node(0)
    second = start_node(1, "--replicaof", HOST, first.port)
    for name in LOGINS:
        await_link(second, first, name)
    add_sha = connect(first, tenant).script_load(ADD)
    connect(first, tenant).eval(COUNT, 0)
    count_sha = connect(first, tenant).register_script(COUNT).sha
    proxy = haproxy(servers, first, second, TENANT=tenant)
    proxy.wait_for_log("node2 is DOWN")
    sentinels = [
        start_sentinel(servers, tmp_path / f"sentinel-{index}", first).client() for index in range(3)
    ]

    def knows_everybody(sentinel: redis.Redis) -> bool:
        replicas = sentinel.sentinel_slaves(tenant)
        has_replica = any(replica.get("master-link-status") == "ok" for replica in replicas)
        return has_replica and primary_seen_by(sentinel, tenant)["num-other-sentinels"] == 2

    wait_for("the Sentinels to meet", lambda: all(map(knows_everybody, sentinels)))

    # What was answered, and what WAIT then confirmed. NOSCRIPT is not caught, and so fails the test.
    answered: list[bytes] = []
    confirmed: list[bytes] = []
    stop = threading.Event()

    def write(writer: int) -> None:
        client = connect(proxy, tenant)
        for number in range(MOST_WRITES):
            member = b"%d:%d" % (writer, number)
            try:
                _, replicas = client.pipeline(False).evalsha(add_sha, 0, member).wait(1, 20).execute()
                answered.append(member)
                confirmed.extend([member] * replicas)
            except (redis.ConnectionError, redis.ReadOnlyError):
                client.connection_pool.disconnect()
                stop.wait(0.05)
            if stop.wait(0.002):
                return

    with ThreadPoolExecutor(WRITERS) as pool:
        running = [pool.submit(write, writer) for writer in range(WRITERS)]

        def await_more(writes: list[bytes]) -> None:
            goal = len(writes) + 100
            wait_for("writes", lambda: len(writes) >= goal or any(writer.done() for writer in running))

        try:
            await_more(confirmed)
            first.kill()
            await_more(answered)
            assert connect(proxy, tenant).evalsha(count_sha, 0) >= len(confirmed)
            first = start_node(0, "--metrics-port", first.metrics_port)
            await_link(first, second, tenant)
            await_more(confirmed)
        finally:
            stop.set()
            for writer in running:
                writer.result()

    for sentinel in sentinels:
        assert primary_seen_by(sentinel, tenant)["port"] == second.port
    promoted, rejoined = connect(second, tenant), connect(first, tenant)
    assert promoted.wait(1, 0) == 1
    written = promoted.smembers("written")
    assert set(confirmed) <= written
    assert rejoined.smembers("written") == written
    assert promoted.get("total") == b"%d" % len(written)
