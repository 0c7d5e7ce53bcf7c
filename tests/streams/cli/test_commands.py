import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tests.support import json_lines, shiftwatch, stepped


@pytest.fixture
def pump(tmp_path):
    np.savetxt(tmp_path / "pump.csv", stepped(400, 2, 300, column=1), delimiter=";", header="a;Flow", comments="")
    return tmp_path / "pump.csv"


def test_replay_prints_only_alarms_and_says_what_it_read(pump):
    done = shiftwatch("replay", pump, "--json")
    (alarm,) = json_lines(done.stdout)
    assert (alarm["key"], alarm["onset"], alarm["fields"][0]["name"]) == ("pump", {"index": 300, "time": None}, "Flow")
    assert done.stderr == "pump.csv: watching a, Flow\n1 alarm in 400 rows of 1 key\n"


def test_replay_of_sound_gives_seconds(tmp_path):
    sound = np.random.default_rng(0).normal(0, 0.05, 8000 * 8)
    sound[8000 * 5 :] += 0.2 * np.sin(np.arange(8000 * 3))
    soundfile.write(tmp_path / "mic.flac", sound, 8000)
    (alarm,) = json_lines(shiftwatch("replay", tmp_path / "mic.flac", "--json").stdout)
    assert alarm["onset"]["seconds"] == pytest.approx(5, abs=0.05)
    assert 5 <= alarm["detected"]["seconds"] < 5.5


def test_replay_takes_its_detector_from_a_config(pump, tmp_path):
    config = tmp_path / "c.toml"
    config.write_text('[kafka]\nbrokers = "h:1"\n[[streams]]\ntopic = "t"\ndetector = "functional-cusum"\nalpha = 0.1')
    (alarm,) = json_lines(shiftwatch("replay", pump, "--json", "--config", config, "--arl", 1e6).stdout)
    assert (alarm["stream"], alarm["detector"]) == ("t", "functional-cusum")


def test_replay_reports_values_it_skipped_and_keys_too_short_to_judge(tmp_path):
    (tmp_path / "x.csv").write_text("flow\n1\n2\noops\n3\ninf\n")
    told = shiftwatch("replay", tmp_path / "x.csv").stderr
    assert "count as missing: 2 in flow" in told
    assert "too few rows" in told


def test_a_key_cannot_steer_the_terminal(tmp_path):
    rows = "".join(f"\x1b[2Jx,{value}\n" for value in stepped(200, 1, 150, size=6)[:, 0])
    (tmp_path / "x.csv").write_text("id,flow\n" + rows)
    assert "\\x1b[2Jx" in shiftwatch("replay", tmp_path / "x.csv", "--key", "id").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["replay"], "Missing argument"),
        (["replay", "nowhere.csv"], "nowhere.csv: no such file"),
        (["replay", "PUMP", "--kind", "video"], "--kind"),
        (["replay", "PUMP", "--arl", "0"], "arl must be"),
        (["replay", "PUMP", "--key", "site"], "no column is named 'site'"),
        (["replay", "PUMP", "--encoding", "hex"], "no text encoding"),
        (["replay", "."], "it is a folder"),
        (["replay", "PUMP", "PUMP"], "same stem"),
        (["send", "PUMP", "--topic", "a b", "--brokers", "127.0.0.1:1"], "--topic"),
        (["alarms", "--brokers", "nonsense"], "host:port"),
        (["run", "nowhere.toml"], "No such file"),
    ],
)
def test_wrong_usage_exits_with_2_and_one_line(pump, arguments, cause):
    done = shiftwatch(*(pump if argument == "PUMP" else argument for argument in arguments), check=False)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize("module", ["streams.cli.main", "streams.audio"])
def test_help_and_device_code_import_nothing_heavy(module):
    code = f"import sys, {module}; print(sorted({{'numba', 'faust', 'pydantic'}} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_json_log_holds_its_last_line_as_json_too():
    done = shiftwatch("run", "nowhere.toml", "--log-format", "json", check=False)
    (entry,) = json_lines(done.stderr)
    assert (done.returncode, entry["level"], entry["message"]) == (
        2,
        "critical",
        "nowhere.toml: No such file or directory",
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["alarms", "--brokers", "ann:hunter2@127.0.0.1:1"],
        ["alarms", "--brokers", "ann:hunter2"],
        ["alarms", "--brokers", "127.0.0.1:1", "--topic", "sasl_ssl://ann:hunter2@127.0.0.1:1"],
        ["alarms", "--brokers", "127.0.0.1:1", "--forward", "http://ann:hunter2/x@127.0.0.1:1"],
        ["alarms", "--brokers", "127.0.0.1:1", "sasl.password=hunter2"],
        ["run", "ann:hunter2@127.0.0.1:1", "--log-format", "json"],
        ["check", "CONFIG"],
    ],
)
def test_a_password_is_not_repeated_wherever_it_was_typed(tmp_path, arguments):
    (config := tmp_path / "c.toml").write_text('kafka.brokers = "ann:hunter2,x@127.0.0.1:1"\n[[streams]]\ntopic = "t"')
    done = shiftwatch(*(config if argument == "CONFIG" else argument for argument in arguments), check=False)
    assert done.returncode == 2
    assert "hunter2" not in done.stdout + done.stderr
