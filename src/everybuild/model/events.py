"""What a run tells its caller while it works."""

import sys

from everybuild.model.report import Location, Report


class Events:
    """Override what you want to hear. Every method is called on the thread that called `check`."""

    def notice(self, text: str) -> None:
        """Something that the user must be told, such as the licence of a download."""
        print(text, file=sys.stderr)

    def may_download(self) -> bool:
        """Asked once, after the notice of the first download."""
        return True

    def status(self, text: str) -> None:
        """What the run is busy with, before it builds."""

    def planned(self, outlook: Report) -> None:
        """The space was inferred and the plan is made. Nothing is built yet."""

    def progress(self, finished: int, planned: int, seconds_left: float | None) -> None:
        """Compiles and links."""

    def confirmed(self, kind: str, message: str, location: Location) -> None:
        """A tool has failed for a new cause. Its condition is known only at the end."""
