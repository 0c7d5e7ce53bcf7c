"""What `replay` does besides for `--report` and `--labels`."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from streams.alarms.alarm import Alarm
from streams.cli.table import score_line
from streams.cli.terminal import printable, tell
from streams.config import Kind, StreamConfig
from streams.errors import InputError
from streams.files.labels import Labels
from streams.files.options import Caveat, ReadOptions, default_key, is_sound
from streams.files.replay import Replay
from streams.pipeline.lane import Tap
from streams.records.readings import Readings
from streams.web.report.backtest import KeyResult, Source, key_results
from streams.web.report.build import build_report
from streams.web.report.recording import Recording
from streams.web.report.score import totals


class Backtest(ExitStack):
    def __init__(self, streams: dict[Kind, StreamConfig], report: Path | None, column: str | None) -> None:
        super().__init__()
        if report:
            _check_destination(report)
        self._report, self._column, self._files = report, column, list[Path]()
        self._caveats: list[str] = []
        self._labels = {kind: Labels(column) for kind in streams} if column else {}
        # A folded file has far more rows than its detector counts.
        self.noun = "curve" if all(stream.period for stream in streams.values()) else "row"
        self._sources: dict[Kind, Source] = {}
        for kind, stream in streams.items() if report or column else ():
            recording = Recording(self.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
            self._sources[kind] = Source(stream, stream.new_detector(), recording, {})

    def tell(self, message: str) -> None:
        tell(message)
        if isinstance(message, Caveat):
            self._caveats.append(printable(message))

    def tap(self, kind: Kind) -> Tap | None:
        return self._sources[kind].recording.add if self._sources else None

    def follow(self, paths: list[Path], options: ReadOptions, batches: Iterator[Readings]) -> Iterator[Readings]:
        """The files are all of one kind."""
        self._files += paths
        return self._labels[options.kind_of(paths[0])].follow(paths, options, batches) if self._labels else batches

    def finish(self, alarms: Sequence[Alarm], replays: Mapping[Kind, Replay]) -> None:
        results: list[KeyResult] = []
        for kind, source in self._sources.items():
            source.recording.finish()
            source.is_elapsed = replays[kind].is_elapsed
            if kind == "audio":
                source.sample_rates = _sample_rates(self._files)
            results += key_results(source, alarms, self._labels[kind].changes if self._labels else None)
        if self._column:
            tell(score_line(self._column, totals([result.score for result in results if result.score]), self.noun))
        if self._report:
            files = [printable(path.name) for path in self._files]
            page = build_report(files, results, self._column, self.noun, self._caveats)
            try:
                self._report.write_text(page, "utf-8")
            except OSError as error:
                raise InputError(f"--report: cannot write {self._report}: {error.strerror}") from error
            tell(f"wrote {self._report}")


def _sample_rates(files: Sequence[Path]) -> dict[bytes, int]:
    import soundfile

    return {default_key(path): soundfile.info(path).samplerate for path in files if is_sound(path)}


def _check_destination(report: Path) -> None:
    """Refuses before the replay, which may be long."""
    if not report.parent.is_dir():
        raise InputError(f"--report: there is no folder {report.parent}")
    # As in `replay --report *.csv`, where the first file would be lost.
    if report.is_dir() or (report.is_file() and report.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"--report: {report} exists and is not an .html file, so it will not be overwritten")
