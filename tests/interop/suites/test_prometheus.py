"""A real Prometheus scrapes a loaded primary and replica; promtool and Grafana's types check the files."""

import json
import math
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest
import redis

from servers import HOST, INSTALLED, Server, Servers, free_port, run, wait_for

ROOT = Path(__file__).parents[3]
DASHBOARDS = sorted((ROOT / "grafana" / "dashboards").glob("*.json"))
ALERTS = ROOT / "grafana" / "alerts.yml"
TOKEN = "scrape-me"
SETTINGS = f"""
shards = 2
metrics-token = "{TOKEN}"
masteruser = "ops"
masterauth = "pw"
lua-time-limit = 0
script-timeout = 0

[tenants.acme.users.ops]
password = "pw"
operator = true

[tenants.mill.users.mill]
password = "pw"
"""
VARIABLES = {"$instance": ".+", "$tenant": "acme|mill", "$__rate_interval": "10s"}
LIMITER = "-- name: limiter \"v2\" \\\nreturn redis.call('incr', KEYS[1])"
SLOW = "redis.call('get', KEYS[1]) for _ = 1, 1e6 do end"


def fetch(port: int, path: str) -> str:
    request = Request(f"http://{HOST}:{port}{path}", headers={"Authorization": f"Bearer {TOKEN}"})
    with urlopen(request) as reply:
        return str(reply.read().decode())


def api(prometheus: Server, path: str, **parameters: str) -> Any:  # noqa: ANN401
    return json.loads(fetch(prometheus.port, f"/api/v1/{path}?{urlencode(parameters)}"))["data"]


def has_data(prometheus: Server, query: str) -> bool:
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    if variable := re.fullmatch(r"label_values\((.*), (\w+)\)", query):
        return bool(api(prometheus, f"label/{variable[2]}/values", **{"match[]": variable[1]}))
    rows = api(prometheus, "query", query=query)["result"]
    return any(not math.isnan(float(row["value"][1])) for row in rows)


def queries(dashboard: Path) -> Iterator[str]:
    model = json.loads(dashboard.read_text())
    yield from (variable["query"] for variable in model["templating"]["list"] if variable["type"] == "query")
    yield from (target["expr"] for panel in model["panels"] for target in panel.get("targets", []))


def start_prometheus(servers: Servers, folder: Path, targets: list[Server]) -> Server:
    """With the shipped job and rules, but other targets, a token, and a shorter interval."""
    (folder / "token").write_text(TOKEN)
    job = (ROOT / "config" / "prometheus.yml").read_text()
    for old, new in {
        '["127.0.0.1:9121"]': json.dumps([f"{HOST}:{target.metrics_port}" for target in targets]),
        "../grafana/alerts.yml": str(ALERTS),
        "15s": "1s",
        "# authorization:\n    # ": "authorization:\n    ",
        "/etc/prometheus/moonshard-token": str(folder / "token"),
    }.items():
        assert old in job
        job = job.replace(old, new)
    (folder / "prometheus.yml").write_text(job)
    port = free_port()
    flags = [f"--config.file={folder}/prometheus.yml", f"--web.listen-address={HOST}:{port}"]
    prometheus = servers.spawn(["prometheus", *flags, "--storage.tsdb.path=."])
    prometheus.port = port
    prometheus.wait_for_log("ready to receive web requests")
    return prometheus


def connect(server: Server, user: str) -> redis.Connection:
    return redis.Connection(host=HOST, port=server.port, username=user, password="pw")


def load(primary: Server, replica: Server) -> None:
    """Scripts, errors, and a request that has to wait for a slice."""
    with primary.client(username="ops", password="pw") as client:
        slow = connect(primary, "ops")
        slow.send_command("EVAL", SLOW, 1, "hits")
        for _ in range(20):
            client.eval(LIMITER, 1, "hits")
        slow.read_response()
        slow.disconnect()
        with pytest.raises(redis.ResponseError):
            client.eval("return redis.error_reply('MADE\"UP x')", 0)
    with replica.client(username="ops", password="pw") as client:
        client.eval_ro("return 1", 0)


def test_every_query_has_data(servers: Servers, tmp_path: Path) -> None:
    (tmp_path / "moonshard.toml").write_text(SETTINGS)
    primary = servers.moonshard("--config", tmp_path / "moonshard.toml")
    replica = servers.moonshard("--config", tmp_path / "moonshard.toml", "--replicaof", HOST, primary.port)
    following = 'moonshard_replication_replicas{tenant="%s"} 1'
    wait_for(
        "both tenants to be followed",
        lambda: all(following % name in fetch(primary.metrics_port, "/metrics") for name in ("acme", "mill")),
    )
    wait_for("the copies", lambda: not re.search(r"link_down\S+ 1", fetch(replica.metrics_port, "/metrics")))
    prometheus = start_prometheus(servers, tmp_path, [primary, replica])
    spinner = connect(primary, "mill")
    spinner.send_command("EVAL", "-- name: treadmill\nwhile true do end", 0)

    pending = {query for dashboard in DASHBOARDS for query in queries(dashboard)}
    assert len(pending) > 60
    # An alert that names a metric wrongly would never fire.
    pending |= set(re.findall(r"moonshard_\w+(?:{.*?})?", ALERTS.read_text()))
    pending |= {"sum(up) == 2", "count(moonshard_replication_is_replica == 1) == 2"}

    def is_answered() -> bool:
        load(primary, replica)
        pending.difference_update([query for query in pending if has_data(prometheus, query)])
        return not pending

    try:
        wait_for("data", is_answered)
    finally:
        print("queries without data:", *pending, sep="\n")
    assert all(rule["health"] != "err" for rule in api(prometheus, "rules")["groups"][0]["rules"])
    for server in (primary, replica):
        assert run("promtool", "check", "metrics", stdin=fetch(server.metrics_port, "/metrics")) == ""


def test_alerts_fire_and_say_what_to_do() -> None:
    run("promtool", "check", "config", ROOT / "config" / "prometheus.yml")
    tests = ALERTS.with_suffix(".test.yml")
    run("promtool", "test", "rules", tests)
    names = re.findall(r"- alert: (\w+)", ALERTS.read_text())
    assert names == re.findall(r"- alertname: (\w+)", tests.read_text())
    assert ALERTS.read_text().count(" action: ") == len(names)


def type_check(*models: str) -> None:
    folder = INSTALLED / "node" / "dashboards"
    folder.mkdir(exist_ok=True)
    shutil.copy(ROOT / "tests" / "interop" / "node" / "dashboard.ts", folder)
    source = f'export const models: import("./dashboard.js").Model[] = [{",".join(models)}];'
    (folder / "models.ts").write_text(source)
    run("tsc", "--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext", folder / "models.ts")


def test_dashboards_have_grafanas_types() -> None:
    type_check(*(dashboard.read_text() for dashboard in DASHBOARDS))


def test_the_type_check_finds_mistakes() -> None:
    model = DASHBOARDS[0].read_text()
    with pytest.raises(AssertionError, match=r"(?s)nevr.*gridPoz"):
        type_check(model.replace('"never"', '"nevr"', 1), model.replace("gridPos", "gridPoz", 1))
