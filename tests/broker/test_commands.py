import json
import os
import signal
import subprocess
from urllib.request import urlopen

import numpy as np
import pytest
import soundfile

from tests.broker.cluster import free_port, process, wait_for
from tests.support import SHIFTWATCH, essence, json_lines, noise, shiftwatch, stepped


def write_files(folder):
    times = np.datetime64("2024-01-01T00:00:00") + np.arange(400)
    rows = [f"{time};{a:.4f};{b:.4f}" for time, (a, b) in zip(times, stepped(400, 2, 300), strict=True)]
    (folder / "pump.csv").write_text("\n".join(["datetime;pressure;flow", *rows]))

    sound = noise(64_000, 1)[:, 0] / 20
    sound[40_000:] *= 4
    soundfile.write(folder / "mic.wav", sound, 8000)

    curves = stepped(120, 12, 80, size=3, column=slice(3, 9)).round(2).astype(str)
    curves[::7, 2] = ""
    rows = [f"{1900 + year},{','.join(curve)}" for year, curve in enumerate(curves)]
    (folder / "station.csv").write_text("\n".join(["year," + ",".join(f"m{m}" for m in range(1, 13)), *rows]))
    return {"sensor": folder / "pump.csv", "audio": folder / "mic.wav", "curve": folder / "station.csv"}


def test_send_run_and_alarms_find_what_replay_finds(deployment, brokers, tmp_path):
    files, expected = write_files(tmp_path), []
    for kind, path in files.items():
        shiftwatch("send", path, "--kind", kind, "--topic", deployment.topic(kind), "--brokers", brokers)
        expected += json_lines(shiftwatch("replay", path, "--kind", kind, "--json").stdout)
    assert {alarm["key"] for alarm in expected} == {"pump", "mic", "station"}
    deployment.start(kinds=list(files))
    wait_for(lambda: len(deployment.alarms()) >= len(expected))
    done = shiftwatch("alarms", "--brokers", brokers, "--topic", deployment.topic("alarms"), "--json", "--duration", 3)
    assert sorted(map(essence, json_lines(done.stdout))) == sorted(map(essence, expected))


def test_an_unreachable_broker_exits_with_1(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    done = shiftwatch("send", write_files(tmp_path)["sensor"], "--topic", "t", "--brokers", address, check=False)
    assert done.returncode == 1
    assert f"cannot reach Kafka at {address}" in done.stderr.splitlines()[-1]


def test_the_demo_alarms_on_all_three_kinds_and_leaves_nothing_after_ctrl_c(tmp_path):
    options = {"stdout": subprocess.PIPE, "start_new_session": True, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with process([SHIFTWATCH, "demo", "--json", "--duration", "90"], stderr=subprocess.PIPE, **options) as demo:
        address = next(line for line in demo.stderr if b"The dashboard is at" in line).split()[-1].decode()
        assert b"<title>shiftwatch</title>" in urlopen(address).read()
        notices = []
        while not (notices and notices[-1]["type"] == "storm"):
            notices.append(json.loads(demo.stdout.readline()))
        demo.send_signal(signal.SIGINT)
        assert demo.wait(15) == 0
    assert {notice["key"] for notice in notices} >= {"pump-1", "pump-2", "mic-1", "meter-1"}
    assert notices[-1]["labels"] == {"site": "north"}
    assert not list(tmp_path.iterdir())
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)
