"""The Prometheus rules and the Grafana dashboard."""

import json
import re

import yaml

from streams.worker.metrics import Metrics
from tests.deploy.tools import tool
from tests.support import ROOT

RULES = ROOT / "deploy/prometheus/rules.yml"
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
METRICS = Metrics(["s"])
METRICS.figures["s"].tally.unreadable["flow"] = 0
SAMPLES = [sample for family in METRICS.registry.collect() for sample in family.samples]
# A value a minute. Those not named here stay at zero.
HEALTHY = {
    "partitions active": "4x90",
    "records_total": "0+6000x90",
    "dead_letters_total": "0+6x90",
    "lag_records": "900x90",
}
TROUBLES = {
    "Down": {"partitions active": "0x90"},
    "NotCheckpointing": {"checkpoint_age_seconds": "0+60x90"},
    "Restarting": {"process_start_time_seconds": "0+1x90"},
    "FallingBehind": {"lag_records": "0+2000x90"},
    "UnownedPartitions": {"unowned_partitions": "1x90"},
    "LagUnknown": {"lag_records": "NaN " * 90},
    "SlowRecovery": {"partitions recovering": "1x90"},
    "NoRecords": {"records_total": "0+6000x20 120000x70", "dead_letters_total": "0x90"},
    "DeadLetters": {"dead_letters_total": "0+120x90"},
    "KeysRefused": {"refused_records_total": "0+1x90"},
    "SplitDevices": {"split_keys": "1x90"},
    "WaitingForRegistry": {"registry_waiting": "1x90"},
}


def test_every_metric_that_is_named_exists():
    files = [path for folder in ("deploy", "docs") for path in (ROOT / folder).rglob("*.*") if path.suffix != ".png"]
    named = {name for path in files for name in re.findall(r"\b(?:shiftwatch|process)_[a-z_]+\b", path.read_text())}
    assert len(named) > 10
    assert named <= {sample.name for sample in SAMPLES}


def scenario(values, firing):
    def series(sample):
        labels = ",".join(f'{name}="{it}"' for name, it in ({"job": "j", "instance": "i"} | sample.labels).items())
        short = f"{sample.name.removeprefix('shiftwatch_')} {sample.labels.get('state', '')}".strip()
        return {"series": f"{sample.name}{{{labels}}}", "values": values.get(short, "0x90")}

    expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
    test = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "80m", "exp_samples": expected}
    return {"interval": "1m", "input_series": list(map(series, SAMPLES)), "promql_expr_test": [test]}


def test_each_alert_fires_on_its_own_trouble_and_none_on_a_healthy_worker(tmp_path):
    assert ALERTS.keys() == {f"Shiftwatch{name}" for name in TROUBLES}
    tests = [scenario(HEALTHY, []), *(scenario(HEALTHY | it, [f"Shiftwatch{name}"]) for name, it in TROUBLES.items())]
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    assert "SUCCESS" in tool("promtool", "test", "rules", tmp_path / "test.yml")


def test_each_panel_of_the_dashboard_has_data(tmp_path):
    dashboard = (ROOT / "deploy/grafana/dashboard.json").read_text()
    for variable, value in {"$job": "j", "$stream": "s", "$__rate_interval": "5m"}.items():
        dashboard = dashboard.replace(variable, value)
    queries = [target["expr"] for panel in json.loads(dashboard)["panels"] for target in panel["targets"]]
    found = {"eval_time": "10m", "exp_samples": [{"labels": "{}", "value": 1}]}
    test = scenario(HEALTHY, []) | {"promql_expr_test": [{"expr": f"group({query})"} | found for query in queries]}
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    assert "SUCCESS" in tool("promtool", "test", "rules", tmp_path / "test.yml")
