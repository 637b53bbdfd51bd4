"""twemproxy in front of three nodes."""

from collections.abc import Iterator
from pathlib import Path

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from proxies import twemproxy
from servers import Server, Servers

PASSWORD = "change-me"
TRANSFER = "redis.call('DECRBY', KEYS[1], ARGV[1]) return redis.call('INCRBY', KEYS[2], ARGV[1])"
ACCOUNTS = 150


@pytest.fixture
def nodes(servers: Servers) -> list[Server]:
    return [servers.moonshard("--requirepass", PASSWORD, "--shards", shards) for shards in (1, 2, 4)]


@pytest.fixture
def proxied(servers: Servers, nodes: list[Server], tmp_path: Path) -> Iterator[redis.Redis]:
    proxy = twemproxy(servers, tmp_path, [node.port for node in nodes])
    # Neither HELLO nor CLIENT SETINFO may be sent.
    options = {"protocol": 2, "driver_info": None, "retry": Retry(NoBackoff(), 0)}
    with proxy.client(password=PASSWORD, **options) as client:
        yield client


def keys_of(account: int) -> tuple[str, str]:
    return f"{{{account}:account}}:from", f"{{{account}:account}}:to"


def test_scripts_are_spread_over_the_nodes(nodes: list[Server], proxied: redis.Redis) -> None:
    direct = [node.client(password=PASSWORD) for node in nodes]
    (sha,) = {node.script_load(TRANSFER) for node in direct}
    pipeline = proxied.pipeline(transaction=False)
    for account in range(ACCOUNTS):
        pipeline.evalsha(sha, 2, *keys_of(account), account)
        pipeline.eval(TRANSFER, 2, *keys_of(account), 1)
    assert pipeline.execute() == [account + more for account in range(ACCOUNTS) for more in (0, 1)]

    for account in range(ACCOUNTS):
        assert sorted(node.exists(*keys_of(account)) for node in direct) == [0, 0, 2]
        assert proxied.mget(keys_of(account)) == [b"%d" % (-account - 1), b"%d" % (account + 1)]
    for node in direct:
        calls = node.info("commandstats")
        assert calls["cmdstat_evalsha"]["calls"] == calls["cmdstat_eval"]["calls"] == node.dbsize() / 2 > 10


def test_a_node_learns_a_script_from_eval(nodes: list[Server], proxied: redis.Redis) -> None:
    sha, misses = proxied.register_script(TRANSFER).sha, 0
    for account in range(ACCOUNTS):
        try:
            assert proxied.evalsha(sha, 2, *keys_of(account), 5) == 5
        except redis.exceptions.NoScriptError:
            misses += 1
            assert proxied.eval(TRANSFER, 2, *keys_of(account), 5) == 5
    assert misses == len(nodes)


def test_the_commands_that_the_manual_lists_are_not_passed(proxied: redis.Redis) -> None:
    commands = [
        *(
            "HELLO 2",
            "CLIENT ID",
            "INFO",
            "CONFIG GET port",
            "SELECT 1",
            "WAIT 0 0",
            "AUTH default change-me",
        ),
        *("SCRIPT LOAD return", "EVAL return 0", "EVAL_RO return 1 k", "EVALSHA_RO 00 1 k"),
        *("FCALL f 1 k", "FUNCTION LIST", "MULTI", "WATCH k", "SUBSCRIBE c", "PUBLISH c m"),
        *("BLPOP k 1", "KEYS *", "SCAN 0", "RENAME k j", "XADD k * f v", "FLUSHALL", "DBSIZE"),
    ]
    for command in commands:
        assert proxied.ping()
        with pytest.raises(redis.ConnectionError):
            print(command, proxied.execute_command(*command.split()))
