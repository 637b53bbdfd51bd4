"""redis-cli and redis-benchmark."""

import csv
from pathlib import Path

import pytest
import redis

from servers import HOST, Server, Word, peer_program, run


def tool(name: str, server: Server, *args: Word, stdin: str = "", peer: str = "redis") -> str:
    return run(peer_program(peer, name), "-h", HOST, "-p", server.port, *args, stdin=stdin)


@pytest.mark.parametrize("peer", ["redis", "valkey"])
def test_cli_runs_commands_and_script_files(moonshard: Server, tmp_path: Path, peer: str) -> None:
    script = tmp_path / "greet.lua"
    script.write_text("return redis.call('HSET', KEYS[1], 'greeting', ARGV[1])")
    assert tool("redis-cli", moonshard, "--eval", script, "card", ",", "hello", peer=peer) == "1\n"
    assert tool("redis-cli", moonshard, "--json", "HGETALL", "card", peer=peer) == '{"greeting":"hello"}\n'
    assert tool("redis-cli", moonshard, stdin="MULTI\nINCR n\nEXEC\n", peer=peer) == "OK\nQUEUED\n1\n"


def test_cli_loads_and_surveys_keys(moonshard: Server) -> None:
    keys = [f"key:{number}" for number in range(2000)]
    commands = "".join(f"SET {key} value\r\n" for key in keys) + f"RPUSH longest {'item ' * 100}\r\n"
    assert "errors: 0, replies: 2001" in tool("redis-cli", moonshard, "--pipe", stdin=commands)
    assert sorted(tool("redis-cli", moonshard, "--scan", "--pattern", "key:*").split()) == sorted(keys)
    assert '"longest" has 100 items' in tool("redis-cli", moonshard, "--bigkeys")
    assert "2000 strings with" in tool("redis-cli", moonshard, "--memkeys")


def test_benchmark_runs_its_default_tests(moonshard: Server, client: redis.Redis) -> None:
    report = tool("redis-benchmark", moonshard, "-n", 500, "--csv")
    assert "WARNING" not in report
    assert {"PING_INLINE", "SET", "ZPOPMIN", "XADD"} <= {row[0] for row in csv.reader(report.splitlines())}
    assert client.get("counter:__rand_int__") == b"500"


def test_benchmark_pipelines_a_script(moonshard: Server, client: redis.Redis) -> None:
    sha = client.script_load("redis.call('INCR', KEYS[1]) return redis.call('INCR', 'total')")
    load = ["-c", 10, "-n", 4000, "-P", 8, "-r", 100]
    tool("redis-benchmark", moonshard, *map(str, load), "EVALSHA", sha, 1, "key:__rand_int__")
    assert client.get("total") == b"4000"
    assert sum(int(count or 0) for count in client.mget(client.keys("key:*"))) == 4000
