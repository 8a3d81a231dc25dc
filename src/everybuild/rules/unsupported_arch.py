"""The build files hard-code an architecture that some toolkit does not support.

CUDA 13 dropped everything below sm_75, and an older toolkit does not know the newest. The compiler's driver is asked
with the project's flags and an empty file. Make the list depend on the toolkit's version.
"""

from collections.abc import Iterator

from everybuild.model import Note, Phase
from everybuild.rules.context import Context, Suspect
from everybuild.toolchains.messages import read_messages

KIND = "unsupported-arch"


def suspects(context: Context) -> Iterator[Suspect]:
    for view in {id(view.passes): view for view in reversed(context.views)}.values():
        for said, when in view.passes.refusals:
            for message in read_messages(said)[:1]:
                places = [
                    *context.project.naming_arch(message.subject),
                    *view.unit.origin,
                    Note(view.unit.label, 1, ""),
                ]
                at, related = places[0], tuple(places[1:-1])
                yield Suspect(
                    message.kind, message.text, at, when, view.unit, message.subject, related, Phase.PREPROCESS
                )
