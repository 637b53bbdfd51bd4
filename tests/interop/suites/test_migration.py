"""Data moves from Redis or Valkey to moonshard and back, by replication and under load."""

from functools import partial

import pytest
import redis

from servers import HOST, Server, Servers, run, wait_for

LIBRARY = "#!lua name=kept\nredis.register_function('seven', function() return 7 end)"


def is_following(client: redis.Redis) -> bool:
    return client.info().get("master_link_status") == "up"


def move_under_load(primary: Server, replica: Server, *left_out: str) -> None:
    """Random commands of every family run before, during and after the full copy."""
    example = ["cargo", "run", "--quiet", "--package", "moonshard-testkit", "--example", "migration"]
    assert "equal data" in run(*example, "--", primary.port, replica.port, *left_out)
    assert replica.client().info("stats")["unexpected_error_replies"] == 0
    assert primary.client().info("stats")["sync_full"] == 1


@pytest.mark.parametrize(("peer", "diskless"), [("redis", "yes"), ("redis", "no"), ("valkey", "yes")])
def test_moonshard_follows_a_peer(servers: Servers, moonshard: Server, peer: str, diskless: str) -> None:
    source = servers.peer(peer, "--repl-diskless-sync", diskless, "--repl-diskless-sync-delay", 0)
    # The peers send no idle consumer and no second delivery, and do send a PFADD that has failed.
    move_under_load(source, moonshard, "xgroup", "xreadgroup", "xclaim", "xautoclaim", "pfadd")

    theirs = source.client()
    theirs.xgroup_create("jobs", "workers", mkstream=True)
    ids = [theirs.xadd("jobs", {"number": number}) for number in range(3)]
    theirs.xreadgroup("workers", "first", {"jobs": ">"})
    theirs.xclaim("jobs", "workers", "second", 0, [ids[0]])
    theirs.xack("jobs", "workers", ids[1])
    theirs.pfadd("sketch", *range(100))
    assert theirs.wait(1, 0) == 1
    for question in ("XPENDING jobs workers", "XINFO GROUPS jobs", "GET sketch"):
        assert moonshard.client().execute_command(*question.split()) == theirs.execute_command(
            *question.split()
        )


def test_moonshard_follows_redis_6(servers: Servers, moonshard: Server) -> None:
    source, ours = servers.peer("redis6"), moonshard.client()
    theirs = source.client(protocol=2)
    script = theirs.register_script(
        "redis.call('SETEX', ARGV[1], 1000, 1) redis.call('RPUSH', 'log', ARGV[1])"
    )
    script(args=["copied"])
    ours.replicaof(HOST, source.port)
    assert theirs.wait(1, 0) == 1
    script(args=["streamed"])
    assert theirs.wait(1, 0) == 1
    assert ours.lrange("log", 0, -1) == [b"copied", b"streamed"]
    assert all(0 < ours.ttl(key) <= 1000 for key in ("copied", "streamed"))


@pytest.mark.parametrize("deterministic", ["no", "yes"])
def test_redis_follows_moonshard(servers: Servers, moonshard: Server, deterministic: str) -> None:
    moonshard.client().config_set("deterministic-scripts", deterministic)
    move_under_load(moonshard, servers.peer("redis"))


def test_valkey_follows_moonshard(servers: Servers, moonshard: Server) -> None:
    # Valkey loads no file of ours in which a hash field has a deadline, and lacks Redis's newer commands.
    newer = ("hashes", "streams", "strings", "bits", "zinterstore", "zunionstore")
    stricter = ("zrangestore", "zremrangebyscore")
    move_under_load(moonshard, servers.peer("valkey"), *newer, *stricter)


def test_failover_hands_a_tenant_to_redis_and_back(servers: Servers, moonshard: Server) -> None:
    operator = moonshard.client()
    operator.execute_command("TENANT CREATE acme")
    operator.execute_command("ACL SETUSER acme tenant=acme on >secret ~* &* +@all failover")
    ours = moonshard.client(username="acme", password="secret")
    ours.function_load(LIBRARY)
    login = ("--masteruser", "acme", "--masterauth", "secret")
    theirs = servers.peer("redis", "--replicaof", HOST, moonshard.port, *login).client()
    for count, (old, new) in enumerate([(ours, theirs), (theirs, ours)], start=1):
        assert old.incr("count") == count
        assert old.wait(1, 0) == 1
        old.execute_command("FAILOVER")
        wait_for("the handover", partial(is_following, old))
        assert (new.role()[0], new.fcall("seven", 0)) == (b"master", 7)
    assert ours.incr("count") == 3
    assert (ours.info("stats")["sync_full"], theirs.info("stats")["sync_full"]) == (1, 0)
