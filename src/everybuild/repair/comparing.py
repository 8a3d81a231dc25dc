"""Compare what the real preprocessors give the host pass and the device passes of a unit."""

import re
from collections.abc import Sequence

from everybuild.errors import Unavailable
from everybuild.model.places import in_project, resolved
from everybuild.outline import Outline
from everybuild.outline.agreement import PassComparison
from everybuild.outline.skim import Skimmer
from everybuild.outline.tokens import Origin, Tokens
from everybuild.outline.variants import respelled
from everybuild.repair.trials import Trial
from everybuild.run.compiles import Compile
from everybuild.source.arithmetic import Unmodelled
from everybuild.source.macros import TOKEN, Macros
from everybuild.source.scan import SourceFile
from everybuild.source.survey import deep_work
from everybuild.space import Cond, Config
from everybuild.store import Damaged

_MARKER = re.compile(r'^# \d+ "(.*)".*', re.M)
_SPACE = re.compile(r"__attribute__\s*\(\s*\(\s*(global|device|host|constant|managed|shared)\s*\)\s*\)")


def disagreements(trial: Trial, samples: Sequence[tuple[str, Config]]) -> list[tuple[str, Config, str]]:
    """For each unit's name and configuration, what its passes disagree on. Raises `Unavailable`."""
    try:
        with deep_work():
            return [(name, config, what) for name, config in samples for what in _of_unit(trial, name, config)]
    except (Unmodelled, Damaged, RecursionError, LookupError) as error:
        raise Unavailable(f"its passes cannot be compared: {error}") from error


def _of_unit(trial: Trial, name: str, config: Config) -> list[str]:
    classes, site = trial.classes, trial.builder.site
    space, unit = classes.space, classes.project.targets.get(name)
    if not unit or not unit.source or not (unit.when & space.point(config)).satisfiable():
        return []
    if (passes := classes.survey.readings[name].passes) and passes.count == 1:
        return []
    job = classes.job(classes.task_at(unit, config))
    texts = Compile(job, site.toolbox, trial.builder.steps, site.places(job.command)).preprocessed()
    texts.sort(key=lambda made: made[0].device)
    if texts[0][0].device:
        return []
    outlines = [_outline(text, job.command.cwd, one) for (_, text), one in zip(texts, space.passes, strict=False)]
    whole = space.any(space.passes[: len(outlines)])
    return list(PassComparison(space, whole, lambda name: outlines).disagreements(outlines))


def _outline(preprocessed: bytes, cwd: str, when: Cond) -> Outline:
    """Of the project's own code. The toolkit's headers differ between the passes by design."""
    parts = _MARKER.split(preprocessed.decode("latin-1"))
    files = zip(parts[1::2], parts[2::2], strict=True)
    own = "".join(text for path, text in files if in_project(resolved(path, cwd)))
    words = TOKEN.findall(_SPACE.sub(r" __\1__ ", re.sub(r"(?m)^\s*#.*", "", own)))
    outline = Outline(SourceFile("", None, b"", Macros()))
    Skimmer(Tokens(*respelled(words, [Origin(at, when) for at in range(len(words))])), outline).skim()
    return outline
