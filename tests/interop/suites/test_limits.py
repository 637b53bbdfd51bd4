"""limits: each strategy admits exactly its quota from racing threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from limits import RateLimitItemPerYear
from limits.storage import RedisStorage
from limits.strategies import STRATEGIES

from servers import Server

QUOTA = 25


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_quota_is_exact(moonshard: Server, strategy: str) -> None:
    storage = RedisStorage(moonshard.url)
    limiter, limit = STRATEGIES[strategy](storage), RateLimitItemPerYear(QUOTA)
    users = ["ada", "bo", "cy"]
    with ThreadPoolExecutor(6) as pool:
        admitted = pool.map(lambda user: user if limiter.hit(limit, user) else None, users * 2 * QUOTA)
    assert sorted(filter(None, admitted)) == sorted(users * QUOTA)
    assert limiter.get_window_stats(limit, "ada").remaining == 0

    limiter.clear(limit, "ada")
    assert limiter.hit(limit, "ada")
    assert not limiter.test(limit, "bo")
    # A script that takes a glob as its key, and deletes whatever matches.
    assert storage.reset()
    assert limiter.get_window_stats(limit, "bo").remaining == QUOTA
