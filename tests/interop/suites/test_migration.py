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
    # A peer passes on a PFADD that has failed halfway through a corrupt sketch.
    corrupting = ("hyperloglog+set", "hyperloglog+setrange")
    # Valkey keeps an ENTRIESREAD that Redis and moonshard lower.
    departures = ("entriesread",) if peer == "valkey" else ()
    move_under_load(source, moonshard, "--from-peer", *corrupting, *departures)


def test_a_group_that_has_read_more_than_was_added_stands_as_on_redis(
    servers: Servers, moonshard: Server
) -> None:
    source, ours = servers.peer("redis", "--repl-diskless-sync-delay", 0), moonshard.client()
    theirs = source.client()
    ours.replicaof(HOST, source.port)
    wait_for("the link", partial(is_following, ours))
    for number in range(1, 5):
        theirs.xadd("jobs", {"number": number}, f"{number}-0")
    for line, entries_read in [
        ("XGROUP CREATE jobs workers 0 ENTRIESREAD 100", 4),
        ("XGROUP SETID jobs workers 1-0 ENTRIESREAD 100", 4),
        ("XREADGROUP GROUP workers first COUNT 2 STREAMS jobs >", 6),
        ("XCLAIM jobs workers first 0 9-9 LASTID 3-5", 6),
        ("XGROUP SETID jobs workers $ ENTRIESREAD 9", 4),
    ]:
        theirs.execute_command(*line.split())
        assert theirs.wait(1, 0) == 1
        groups = [client.xinfo_groups("jobs")[0] for client in (theirs, ours)]
        assert [group["entries-read"] for group in groups] == [entries_read] * 2, line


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
    # Valkey loads no file of ours in which a hash field has a deadline, but takes those from the stream.
    field_deadlines = ("hexpire", "hpexpire", "hexpireat", "hpexpireat", "hgetex", "hsetex")
    in_streams = ("xdelex", "xackdel", "keepref", "delref", "acked")
    only_in_redis = (*in_streams, "diff", "diff1", "andor", "one", "aggregate+count")
    odd_scores = ("zsets+", "zsets+(", "zsets+1e400")
    left_out = (*(f"copy:{name}" for name in field_deadlines), *only_in_redis, *odd_scores)
    move_under_load(moonshard, servers.peer("valkey"), *left_out)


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
