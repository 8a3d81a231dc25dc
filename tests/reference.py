"""The real preprocessor, to hold the symbolic one against."""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace
from support import session_of

from everybuild.model.places import SOURCE
from everybuild.model.project import with_switches
from everybuild.toolchains.preprocessors import stage_env
from everybuild.toolchains.records import UNIT_ID
from everybuild.toolchains.stages import recipe_for


@dataclass(frozen=True)
class Pass:
    where: object
    """The configuration and the pass, as a condition."""
    accepted: bool
    text: str
    cwd: str

    @property
    def tokens(self):
        return re.findall(r"\w+|\S", re.sub(r"(?m)^# \d.*", "", self.text)) if self.accepted else None


@cache
def _services(root):
    return session_of(root).services


def real_passes(classes, unit, config, *flags):
    space, services = classes.space, _services(classes.project.root)
    point = space.point(config)
    command = unit.case_at(point).command
    command = replace(command, argv=with_switches(command.argv, classes.project.switches, point))
    places = services.places(command)
    recipe = recipe_for(services.toolbox, command, os.path.splitext(unit.source)[1], places)
    stages = sorted((stage for stage in recipe.stages if stage.reads == "markers"), key=lambda stage: stage.device)
    assert stages, recipe.error
    cwd, env = places.expand(command.cwd), stage_env(services.toolbox, command, recipe, places)
    places = places.also({SOURCE: places.expand(unit.source), UNIT_ID: "0"})
    passes = []
    for number, stage in enumerate(stages):
        done = subprocess.run([*map(places.expand, stage.argv), *flags], cwd=cwd, env=env, capture_output=True)
        passes.append(Pass(point & space.passes[number], not done.returncode, done.stdout.decode("latin-1"), cwd))
    return passes


def predicted_marks(unit_source, where, pattern):
    """The marks in the project's blocks that the walk takes for active."""
    active = (block for block, when in unit_source.blocks.items() if block.file.name and (when & where).satisfiable())
    return {mark for block in active for text in block.texts for mark in re.findall(pattern, text)}
