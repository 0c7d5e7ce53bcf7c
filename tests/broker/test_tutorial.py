"""The commands of docs/first-stream.md that need a cluster, in the page's order and on a broker with no topics."""

from tests.broker.cluster import process, tansu, wait_for
from tests.support import ROOT, SHIFTWATCH, shiftwatch
from tests.test_docs import blocks, commands


def test_the_first_stream_works_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHIFTWATCH_WEB__BIND", "127.0.0.1:0")
    with tansu() as address:
        steps = []
        for language, norun, text in blocks(ROOT / "docs/first-stream.md"):
            text = text.replace("127.0.0.1:9092", address)
            if language == "python":
                exec(text, {})
            elif language == "toml":
                (tmp_path / "shiftwatch.toml").write_text(text)
            elif norun:
                steps += [words[1:] for words in commands(text)]
        *preparations, run, alarms = steps
        for words in preparations:
            shiftwatch(*words)
        with (
            (printed := tmp_path / "alarms.txt").open("w") as output,
            process([SHIFTWATCH, *run]),
            process([SHIFTWATCH, *alarms], stdout=output),
        ):
            wait_for(lambda: "pump-2" in printed.read_text())
