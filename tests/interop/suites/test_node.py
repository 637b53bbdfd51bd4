"""Runs each file node/NAME.test.ts, as the suite NAME, under Node's test runner."""

import re
from pathlib import Path

import pytest

from servers import INSTALLED, PATIENCE_SECONDS, Server, run

SOURCES = Path(__file__).parent.parent / "node"
NAMES = sorted(path.name.removesuffix(".test.ts") for path in SOURCES.glob("*.test.ts"))


@pytest.fixture(scope="session")
def compiled() -> Path:
    folder = INSTALLED / "node" / "build"
    run("tsc", "--project", SOURCES, "--noCheck", "--outDir", folder)
    return folder


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.suite(name)) for name in NAMES])
def test_library(name: str, compiled: Path, moonshard: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("MOONSHARD_PORT", str(moonshard.port))
    options = ["--test", "--test-reporter=tap", "--test-force-exit", f"--test-timeout={PATIENCE_SECONDS}000"]
    report = run("node", *options, compiled / f"{name}.test.js")
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE), report
