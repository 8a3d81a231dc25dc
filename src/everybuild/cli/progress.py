"""Tell the user, on standard error, how a run is going."""

import os
import sys
import time
from typing import TYPE_CHECKING, TextIO

from everybuild.model import Events, Location, Report
from everybuild.report.space import outlook_text
from everybuild.report.style import Style, duration, without_commands

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 30


def style_for(stream: TextIO) -> Style:
    colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Style(colour, unicode=(stream.encoding or "").lower().startswith("utf"))


def _say(lines: str) -> None:
    print(without_commands(lines), file=sys.stderr)


class Reporter(Events):
    """Shows the events of a run: as a progress bar on a terminal, or as an occasional line in a log."""

    def __init__(self) -> None:
        self.style = style_for(sys.stderr)
        self._bar: Progress | None = None
        self._last_line = time.monotonic()

    def notice(self, text: str) -> None:
        self.close()
        _say(self.style(text))

    def error(self, text: str) -> None:
        self.close()
        _say(self.style("error", "red") + self.style(f": {text}"))

    def may_download(self) -> bool:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return True
        print("Download it, and the other toolchains that this run needs? [Y/n] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
        return bool(answer) and answer.strip().lower() in ("", "y", "yes")

    def status(self, text: str) -> None:
        self._show(text, 0, None)

    def planned(self, outlook: Report) -> None:
        self.close()
        _say(outlook_text(outlook, self.style))

    def progress(self, finished: int, planned: int, seconds_left: float | None) -> None:
        left = "" if seconds_left is None else f", about {duration(seconds_left)} left"
        self._show(f"{finished:,} of {planned:,} compiles and links{left}", finished, planned)

    def confirmed(self, kind: str, message: str, location: Location) -> None:
        line = self.style(f"found[{kind}]", "red") + self.style(f" {location}: {message}")
        _say(line)  # the bar, if there is one, moves down

    def _show(self, text: str, finished: int, planned: int | None) -> None:
        if not sys.stderr.isatty():
            if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
                self._last_line = time.monotonic()
                _say(self.style(text))
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            console = Console(stderr=True, color_system="auto" if self.style.colour else None)
            columns = BarColumn(), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=console, transient=True)
            self._bar.add_task("", total=None)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=self.style(text), completed=finished, total=planned)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
