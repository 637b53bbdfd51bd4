"""The fixtures that every suite may use, and the choice of suites by name."""

from collections.abc import Iterator
from pathlib import Path

import pytest
import redis

from servers import Server, Servers

SHARD_COUNTS = (1, 4)


@pytest.fixture
def servers(tmp_path: Path) -> Iterator[Servers]:
    started = Servers(tmp_path)
    yield started
    started.close()


@pytest.fixture(params=SHARD_COUNTS, ids="shards={}".format)
def moonshard(request: pytest.FixtureRequest, servers: Servers) -> Server:
    """An empty daemon. The test runs once for each shard count."""
    return servers.moonshard("--shards", request.param)


@pytest.fixture
def client(moonshard: Server) -> Iterator[redis.Redis]:
    with moonshard.client() as connected:
        yield connected


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--suite", action="append", default=[], help="run only this suite")


def suite_of(item: pytest.Item) -> str:
    marker = item.get_closest_marker("suite")
    return str(marker.args[0]) if marker else item.path.stem.removeprefix("test_")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    wanted, known = set(config.getoption("suite")), {suite_of(item) for item in items}
    if unknown := wanted - known:
        raise pytest.UsageError(
            f"no suite is named {', '.join(unknown)}; there are {', '.join(sorted(known))}"
        )
    if wanted:
        items[:] = [item for item in items if suite_of(item) in wanted]
