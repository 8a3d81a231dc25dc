"""The build files hard-code an architecture that some toolkit does not support.

CUDA 13 dropped everything below sm_75, and an older toolkit does not know the newest. The compiler's driver is run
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
                places = [*context.project.naming_arch(message.subject), *view.unit.origin]
                at, related = places[0] if places else Note(view.unit.label, 1, ""), tuple(places[1:])
                kind, text, subject = message.kind, message.text, message.subject
                yield Suspect(kind, text, at, when, view.unit, subject, related, Phase.PREPROCESS)
