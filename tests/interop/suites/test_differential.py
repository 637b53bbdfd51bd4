"""Seeded random commands give the same replies and data as on Redis, directly and inside scripts."""

import os

from servers import Server, Servers, run

COMMANDS_PER_RUN = os.environ.get("DIFFERENTIAL_COMMANDS", "500")


def test_replies_and_data_match_redis(servers: Servers, moonshard: Server) -> None:
    # Redis ends a blocked command only at a tick of its timer.
    reference = servers.peer("redis", "--hz", 500)
    example = ["cargo", "run", "--quiet", "--package", "moonshard-testkit", "--example", "differential"]
    report = run(*example, "--", reference.port, moonshard.port, COMMANDS_PER_RUN)
    assert "commands agree" in report
