"""Grafana's provisioning files have the keys that its manual gives, and agree with our other files."""

import json
import re
from pathlib import Path
from typing import Any

import pytest
import yaml

ROOT = Path(__file__).parents[3]
PROVISIONING = ROOT / "grafana" / "provisioning"
DASHBOARDS = [path.read_text() for path in (ROOT / "grafana" / "dashboards").glob("*.json")]

# From "Provision Grafana". A key that ends in ? may be left out, and a list has its items' shape.
SHAPES = {
    "datasources": {
        "apiVersion": int,
        "datasources": [
            {"name": str, "type": str, "access": str, "uid?": str, "url?": str, "orgId?": int}
            | {"isDefault?": bool, "editable?": bool, "jsonData?": {"timeInterval?": str, "httpMethod?": str}}
        ],
    },
    "dashboards": {
        "apiVersion": int,
        "providers": [
            {"name": str, "type?": str, "folder?": str, "orgId?": int, "updateIntervalSeconds?": int}
            | {"allowUiUpdates?": bool, "options": {"path": str, "foldersFromFilesStructure?": bool}}
        ],
    },
}


def check_shape(value: object, shape: object) -> None:
    if isinstance(shape, dict):
        assert isinstance(value, dict)
        shapes = {key.rstrip("?"): inner for key, inner in shape.items()}
        assert {key for key in shape if not key.endswith("?")} <= value.keys() <= shapes.keys()
        for key, inner in value.items():
            check_shape(inner, shapes[key])
    elif isinstance(shape, list):
        assert isinstance(value, list)
        for item in value:
            check_shape(item, shape[0])
    else:
        assert type(value) is shape


def load(path: Path) -> Any:  # noqa: ANN401
    return yaml.safe_load(path.read_text())


def test_the_files_have_grafanas_keys() -> None:
    files = sorted(PROVISIONING.glob("*/*"))
    assert [path.parent.name for path in files] == sorted(SHAPES)
    for path in files:
        check_shape(load(path), SHAPES[path.parent.name])
        assert load(path)["apiVersion"] == 1


@pytest.mark.parametrize(("right", "wrong"), [("jsonData", "jsondata"), ("15s", "15"), ("access:", "#")])
def test_the_check_finds_mistakes(right: str, wrong: str) -> None:
    text = (PROVISIONING / "datasources" / "moonshard.yml").read_text()
    with pytest.raises(AssertionError):
        check_shape(yaml.safe_load(text.replace(right, wrong)), SHAPES["datasources"])


def test_every_panel_can_use_the_data_source() -> None:
    [source] = load(PROVISIONING / "datasources" / "moonshard.yml")["datasources"]
    assert source["access"] == "proxy"
    scraping = load(ROOT / "config" / "prometheus.yml")["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]
    for text in DASHBOARDS:
        [chooser] = [each for each in json.loads(text)["templating"]["list"] if each["type"] == "datasource"]
        assert (chooser["query"], chooser["current"]["value"]) == (source["type"], source["uid"])
        [used] = set(re.findall(r'"datasource": ({.*?"})', text))
        assert json.loads(used) == {"type": source["type"], "uid": "${" + chooser["name"] + "}"}


def test_dashboards_are_read_from_where_the_manual_puts_them() -> None:
    [provider] = load(PROVISIONING / "dashboards" / "moonshard.yml")["providers"]
    assert provider["type"] == "file"
    assert f"`{provider['options']['path']}`" in (ROOT / "docs" / "monitoring.md").read_text()
    # Grafana would let one overwrite another.
    for key in ("uid", "title"):
        assert len({json.loads(text)[key] for text in DASHBOARDS}) == len(DASHBOARDS) == 3
