"""A progress bar for a file that is being read, on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from streams.cli.terminal import printable

# A smaller file is done before a bar could be read.
LEAST_BYTES = 4 * 1024 * 1024


@contextmanager
def progress_bar(path: Path) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty() or (size := path.stat().st_size) < LEAST_BYTES:
        yield lambda position: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        refresh_per_second=2,
        redirect_stdout=sys.stdout.isatty(),  # lines for the terminal go above the bar; those for a pipe are left alone
    )
    with bar:
        task = bar.add_task(printable(path.name), total=size)
        yield lambda position: bar.update(task, completed=position)
