"""Compare what the real preprocessors give the host pass and the device passes of a unit."""

import re
from collections.abc import Iterable

from everybuild.errors import Unavailable
from everybuild.fix.trials import Trial
from everybuild.model.places import in_project, resolved
from everybuild.outline import Outline
from everybuild.outline.agreement import PassComparison
from everybuild.outline.skim import Skimmer
from everybuild.outline.tokens import Origin, Tokens
from everybuild.outline.variants import respelled
from everybuild.preprocessor.arithmetic import Unmodelled
from everybuild.preprocessor.macros import TOKEN, Macros
from everybuild.preprocessor.scan import SourceFile
from everybuild.preprocessor.units import deep_work
from everybuild.run.compiles import Compile
from everybuild.space import Cond, Config
from everybuild.store import Damaged

_MARKER = re.compile(r'^# \d+ "(.*)".*', re.M)
_SPACE = re.compile(r"__attribute__\s*\(\s*\(\s*(global|device|host|constant|managed|shared)\s*\)\s*\)")

Sample = tuple[str, Config]
"""A unit's name, and a configuration."""


def disagreements(trial: Trial, samples: Iterable[Sample]) -> dict[Sample, set[str]]:
    """What the passes disagree on, for each sample that has several and gets through the preprocessor."""
    try:
        with deep_work():
            return {sample: found for sample in samples if (found := _of_unit(trial, *sample)) is not None}
    except (Unmodelled, Damaged, RecursionError, LookupError) as error:
        raise Unavailable(f"its passes cannot be compared: {error}") from error


def _of_unit(trial: Trial, name: str, config: Config) -> set[str] | None:
    classes = trial.classes
    space, unit = classes.space, classes.project.targets.get(name)
    if not unit or not unit.source or not (unit.when & space.point(config)).satisfiable():
        return None
    if (passes := classes.preprocessed.unit_sources[name].passes) and passes.count == 1:
        return None
    job = classes.job(classes.task_at(unit, config))
    texts = Compile(job, trial.builder.services, trial.builder.steps).preprocessed()
    texts.sort(key=lambda made: made[0].device)
    if not texts or texts[0][0].device:
        return None
    outlines = [_outline(text, job.command.cwd, one) for (_, text), one in zip(texts, space.passes, strict=False)]
    whole = space.any(space.passes[: len(outlines)])
    return set(PassComparison(space, whole, lambda name: outlines).disagreements(outlines))


def _outline(preprocessed: bytes, cwd: str, when: Cond) -> Outline:
    """Of the project's own code. The toolkit's headers differ between the passes by design."""
    parts = _MARKER.split(preprocessed.decode("latin-1"))
    files = zip(parts[1::2], parts[2::2], strict=True)
    own = "".join(text for path, text in files if in_project(resolved(path, cwd)))
    words = TOKEN.findall(_SPACE.sub(r" __\1__ ", re.sub(r"(?m)^\s*#.*", "", own)))
    outline = Outline(SourceFile("", None, b"", Macros()))
    Skimmer(Tokens(*respelled(words, [Origin(at, when) for at in range(len(words))])), outline).skim()
    return outline
