"""Seeded random commands, sent directly and from scripts, and random Lua programs act as on Redis."""

import os

from servers import Server, Servers, run

COMMANDS_PER_RUN = os.environ.get("DIFFERENTIAL_COMMANDS", "500")
PROGRAMS = os.environ.get("DIFFERENTIAL_PROGRAMS", "200")
EXAMPLE = ["cargo", "run", "--quiet", "--package", "moonshard-testkit", "--example"]


def test_replies_and_data_match_redis(servers: Servers, moonshard: Server) -> None:
    # Redis ends a blocked command only at a tick of its timer.
    reference = servers.peer("redis", "--hz", 500)
    report = run(*EXAMPLE, "differential", "--", reference.port, moonshard.port, COMMANDS_PER_RUN)
    assert "commands agree" in report


def test_lua_programs_match_redis(servers: Servers, moonshard: Server) -> None:
    report = run(*EXAMPLE, "programs", "--", servers.peer("redis").port, moonshard.port, PROGRAMS)
    assert "programs agree" in report
