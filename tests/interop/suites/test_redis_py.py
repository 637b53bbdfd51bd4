"""redis-py: locks, registered scripts, pipelines, transactions and pub/sub."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from redis.client import Pipeline
from redis.exceptions import LockNotOwnedError, ResponseError, WatchError

from servers import PATIENCE_SECONDS, Server, wait_for

THREADS = 6
ROUNDS = 20
ACCOUNTS = [f"account:{number}" for number in range(8)]


def test_a_lock_guards_a_counter(client: redis.Redis) -> None:
    def count(_: int) -> None:
        with client.lock("guard", timeout=PATIENCE_SECONDS):
            client.set("counter", int(client.get("counter") or 0) + 1)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(count, range(THREADS * ROUNDS)))
    assert client.get("counter") == b"%d" % (THREADS * ROUNDS)
    assert client.exists("guard") == 0


def test_only_its_owner_extends_or_releases_a_lock(client: redis.Redis) -> None:
    first, second = client.lock("door", timeout=1000), client.lock("door", timeout=1000)
    assert first.acquire()
    assert not second.acquire(blocking=False)
    assert first.extend(1000)
    assert client.ttl("door") > 1000
    client.pexpire("door", 1)
    assert second.acquire()
    with pytest.raises(LockNotOwnedError):
        first.release()
    assert second.owned()


def test_a_registered_script_survives_a_flush(client: redis.Redis) -> None:
    add = client.register_script("return redis.call('INCRBY', KEYS[1], ARGV[1])")
    assert add(["total"], [2]) == 2
    client.script_flush()
    assert add(["total"], [3]) == 5
    client.script_flush()
    pipeline = client.pipeline()
    for account in ACCOUNTS:
        add([account], [7], pipeline)
    assert pipeline.execute() == [7] * len(ACCOUNTS)


@pytest.mark.parametrize("transaction", [False, True])
def test_a_pipeline_keeps_its_order_past_an_error(client: redis.Redis, transaction: bool) -> None:
    pipeline = client.pipeline(transaction)
    for number in range(1000):
        pipeline.incr(ACCOUNTS[number % len(ACCOUNTS)])
    pipeline.lpush(ACCOUNTS[0], "wrong type")
    pipeline.mget(ACCOUNTS)
    *counts, error, totals = pipeline.execute(raise_on_error=False)
    assert counts == [number // len(ACCOUNTS) + 1 for number in range(1000)]
    assert isinstance(error, ResponseError)
    assert totals == [b"125"] * len(ACCOUNTS)


def test_watched_transfers_lose_nothing(client: redis.Redis) -> None:
    def transfer(number: int) -> None:
        payee = ACCOUNTS[number % len(ACCOUNTS)]

        def attempt(pipeline: Pipeline) -> None:
            funds, balance = (int(value or 0) for value in pipeline.mget("bank", payee))
            pipeline.multi()
            pipeline.set("bank", funds - 1)
            pipeline.set(payee, balance + 1)

        client.transaction(attempt, "bank", payee)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(transfer, range(ROUNDS * len(ACCOUNTS))))
    assert client.mget(ACCOUNTS) == [b"%d" % ROUNDS] * len(ACCOUNTS)
    assert client.get("bank") == b"-%d" % (ROUNDS * len(ACCOUNTS))


def test_a_scripts_write_breaks_a_watch(client: redis.Redis) -> None:
    with client.pipeline() as pipeline:
        pipeline.watch("stock")
        client.eval("redis.call('SET', 'stock', 1)", 0)
        pipeline.multi()
        pipeline.set("stock", 2)
        with pytest.raises(WatchError):
            pipeline.execute()
    assert client.get("stock") == b"1"


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_parsed_in_both_protocols(moonshard: Server, protocol: int) -> None:
    client = moonshard.client(protocol=protocol, decode_responses=True, client_name="parser")
    client.hset("user", mapping={"name": "ada", "age": 36})
    client.zadd("ranks", {"ada": 1.5})
    assert client.hgetall("user") == {"name": "ada", "age": "36"}
    assert client.zscore("ranks", "ada") == 1.5
    assert sorted(client.scan_iter()) == ["ranks", "user"]
    assert client.info()["db0"]["keys"] == 2
    assert client.client_info()["name"] == "parser"
    assert client.command()["get"]["arity"] == 2

    subscriber = client.pubsub(ignore_subscribe_messages=True)
    subscriber.psubscribe("news.*")
    wait_for("the subscription", client.pubsub_numpat)
    client.eval("redis.call('PUBLISH', 'news.today', 'hello')", 0)
    assert wait_for("the message", subscriber.get_message)["data"] == "hello"
