"""Files and payloads pass between moonshard and real servers, in both directions, with nothing lost."""

import random
from pathlib import Path
from typing import Any

import pytest
import redis

from servers import MOONSHARD, Server, Servers, free_port, run, wait_for

PEERS = ("redis6", "redis", "valkey")
LIBRARY = "#!lua name=greet\nredis.register_function('hello', function() return 'hi' end)"
FAR_MS = 4_000_000_000_000
# Either side of each change of encoding.
SIZES = (0, 1, 63, 64, 126, 4095, 4096, 16_377, 16_378, 16_379, 16_384, 70_000)
READERS: dict[bytes, list[str | int]] = {
    b"string": ["GET"],
    b"list": ["LRANGE", 0, -1],
    b"set": ["SMEMBERS"],
    b"zset": ["ZRANGE", 0, -1, "WITHSCORES"],
    b"hash": ["HGETALL"],
    b"stream": ["XRANGE", "-", "+"],
}


def connect(server: Server) -> redis.Redis:
    """A client that leaves replies as they come, once the server has loaded."""
    client = server.client(protocol=2, single_connection_client=True)
    client.response_callbacks.clear()

    def has_loaded() -> bool:
        try:
            return bool(client.ping())
        except redis.BusyLoadingError:
            return False

    wait_for("the data to load", has_loaded)
    return client


def ask(client: redis.Redis, *words: object) -> Any:  # noqa: ANN401
    return client.execute_command(*words)


def fill(client: redis.Redis, *, timed_fields: bool) -> None:
    rng = random.Random(1)
    numbers = [str(sign * 2**bit + step).encode() for bit in range(64) for sign, step in ((1, -1), (-1, 0))]
    texts = [rng.randbytes(size // 2).ljust(size, b"x") for size in SIZES]
    pools = {"few": [b"a", b"7"], "numbers": numbers[:-2], "texts": texts, "many": [*numbers, *range(700)]}
    for name, pool in pools.items():
        pairs = [word for member in pool for word in (member, member)]
        ask(client, "RPUSH", f"list:{name}", *pool)
        ask(client, "SADD", f"set:{name}", *pool)
        ask(client, "HSET", f"hash:{name}", *pairs)
        ask(client, "ZADD", f"zset:{name}", *[word for member in pool for word in (rng.random(), member)])
        for index, member in enumerate(pool[:250], 1):
            ask(
                client,
                "XADD",
                f"stream:{name}",
                "MAXLEN",
                "~",
                120,
                f"{index}-{index % 3}",
                index // 9,
                member,
            )
        ask(client, "XGROUP", "CREATE", f"stream:{name}", "group", 0)
        ask(client, "XREADGROUP", "GROUP", "group", "ann", "COUNT", 5, "STREAMS", f"stream:{name}", ">")
        ask(client, "XDEL", f"stream:{name}", "200-2")
        ask(client, "PEXPIREAT", f"set:{name}", FAR_MS)
        if timed_fields:
            ask(client, "HPEXPIREAT", f"hash:{name}", FAR_MS, "FIELDS", 1, pool[1])
            ask(client, "HINCRBYFLOAT", f"hash:{name}", "float", 0.5)
    for index, text in enumerate(texts + numbers):
        ask(client, "SET", f"string:{index}", text)


def contents(client: redis.Redis, *, timed_fields: bool) -> dict[bytes, Any]:
    found = {}
    for key in ask(client, "KEYS", "*"):
        kind = ask(client, "TYPE", key)
        command, *options = READERS[kind]
        value = ask(client, command, key, *options)
        if kind == b"set":
            value.sort()
        elif kind == b"zset":
            value = [value[::2], [float(score) for score in value[1::2]]]
        elif kind == b"hash":
            value = dict(zip(value[::2], value[1::2], strict=True))
            if timed_fields:
                value = [value, ask(client, "HPEXPIRETIME", key, "FIELDS", len(value), *sorted(value))]
        elif kind == b"stream":
            pending = ask(client, "XPENDING", key, "group", "-", "+", 99)
            value = [value, [(entry, consumer, count) for entry, consumer, _, count in pending]]
        found[key] = (kind, value, ask(client, "PTTL", key) > 0)
    return found


def imported(servers: Servers, source: Path, folder: Path) -> redis.Redis:
    run(MOONSHARD, "import", source, "--dir", folder)
    return connect(servers.moonshard(folder=folder))


def copy_keys(source: redis.Redis, target: redis.Redis, keys: list[bytes]) -> None:
    for key in keys:
        ask(target, "RESTORE", key, max(ask(source, "PTTL", key), 0), ask(source, "DUMP", key), "REPLACE")


@pytest.mark.parametrize("peer", PEERS)
def test_a_peers_data_comes_in(servers: Servers, tmp_path: Path, peer: str) -> None:
    server = servers.peer(peer, "--appendonly", "yes", "--appendfsync", "always")
    theirs, timed_fields = connect(server), peer != "redis6"
    fill(theirs, timed_fields=timed_fields)
    ask(theirs, "SAVE")
    expected = contents(theirs, timed_fields=timed_fields)
    for source in ("dump.rdb", "appendonly.aof" if peer == "redis6" else "appendonlydir"):
        ours = imported(servers, server.folder / source, tmp_path / source)
        assert contents(ours, timed_fields=timed_fields) == expected
    ask(ours, "FLUSHALL")
    copy_keys(theirs, ours, list(expected))
    assert contents(ours, timed_fields=timed_fields) == expected


@pytest.mark.parametrize(("peer", "timed_fields"), [("redis", True), ("redis", False), ("valkey", False)])
def test_our_data_goes_out(servers: Servers, tmp_path: Path, peer: str, timed_fields: bool) -> None:
    server = servers.moonshard()
    ours = connect(server)
    fill(ours, timed_fields=timed_fields)
    ask(ours, "FUNCTION", "LOAD", LIBRARY)
    ask(ours, "SCRIPT", "LOAD", "return 1")
    expected = contents(ours, timed_fields=timed_fields)

    theirs = connect(servers.peer(peer, "--sanitize-dump-payload", "yes"))
    copy_keys(ours, theirs, list(expected))
    assert contents(theirs, timed_fields=timed_fields) == expected
    for source, target in ((ours, theirs), (theirs, ours)):
        ask(target, "FUNCTION", "RESTORE", ask(source, "FUNCTION", "DUMP"), "FLUSH")
        assert ask(target, "FCALL", "hello", 0) == b"hi"

    ask(ours, "SAVE")
    server.kill()
    (tmp_path / "out").mkdir()
    run(MOONSHARD, "export", tmp_path / "out/dump.rdb", "--dir", server.folder)
    for folder in (tmp_path / "out", server.folder / "tenants/default"):
        theirs = connect(servers.peer(peer, "--sanitize-dump-payload", "yes", folder=folder))
        assert contents(theirs, timed_fields=timed_fields) == expected
        assert ask(theirs, "FCALL", "hello", 0) == b"hi"


def test_redis_6_restores_all_but_streams(servers: Servers) -> None:
    ours, theirs = connect(servers.moonshard()), connect(servers.peer("redis6"))
    fill(ours, timed_fields=False)
    ask(ours, "DEL", *ask(ours, "KEYS", "stream:*"))
    copy_keys(ours, theirs, ask(ours, "KEYS", "*"))
    assert contents(theirs, timed_fields=False) == contents(ours, timed_fields=False)


@pytest.mark.parametrize("peer", ["redis", "valkey"])
def test_a_cluster_nodes_file_comes_in(servers: Servers, tmp_path: Path, peer: str) -> None:
    server = servers.peer(peer, "--cluster-enabled", "yes", "--cluster-port", free_port())
    theirs = connect(server)
    ask(theirs, "CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    wait_for("the cluster to form", lambda: b"cluster_state:ok" in ask(theirs, "CLUSTER", "INFO"))
    ask(theirs, "SET", "a", 1, "PXAT", FAR_MS)
    ask(theirs, "SET", "b", 2)
    ask(theirs, "SAVE")
    ours = imported(servers, server.folder / "dump.rdb", tmp_path / "in")
    assert contents(ours, timed_fields=False) == contents(theirs, timed_fields=False)


def test_what_redis_8_adds_is_kept_or_named(servers: Servers, tmp_path: Path) -> None:
    server = servers.peer("redis")
    theirs = connect(server)
    entry = ask(theirs, "XADD", "s", "IDMP", "producer", "once", "*", "a", "b")
    ask(theirs, "XGROUP", "CREATE", "s", "g", 0)
    ask(theirs, "XREADGROUP", "GROUP", "g", "ann", "STREAMS", "s", ">")
    ask(theirs, "XNACK", "s", "g", "FAIL", "IDS", 1, entry)
    ask(theirs, "SAVE")
    ours = imported(servers, server.folder / "dump.rdb", tmp_path / "in")
    claim = ("XAUTOCLAIM", "s", "g", "bob", 60_000, 0)
    assert ask(ours, *claim) == ask(theirs, *claim) == [b"0-0", [[entry, [b"a", b"b"]]], []]
    ask(theirs, "ARSET", "array", 0, "x")
    with pytest.raises(redis.ResponseError, match="the array type is not supported"):
        copy_keys(theirs, ours, [b"array"])
