"""What a run tells its caller while it works."""

import sys

from everybuild.model.report import Location, Report


class Events:
    """Receives the events of a run. Override any method; each is called on the thread that called `check`."""

    def notice(self, text: str) -> None:
        """A message that the user must see, such as the licence of a download."""
        print(text, file=sys.stderr)

    def may_download(self) -> bool:
        """Whether toolchains may be downloaded. Called once, after the notice of the first download."""
        return True

    def status(self, text: str) -> None:
        """What the run is doing, before it starts to build."""

    def planned(self, outlook: Report) -> None:
        """The space was inferred and the plan is made. Nothing is built yet."""

    def progress(self, finished: int, planned: int, seconds_left: float | None) -> None:
        """How many of the planned compiles and links have finished."""

    def round_finished(self, name: str) -> None:
        """A round of depth `cover` is done, and so is every round before it."""

    def confirmed(self, kind: str, message: str, location: Location) -> None:
        """A tool has failed for a new cause. Its condition is known only at the end."""
