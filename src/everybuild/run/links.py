"""Run one link, device link or archive command."""

import os
import re
from collections.abc import Sequence

from everybuild.model import Failure, Job, Outcome, Phase
from everybuild.model.places import WORK, Places
from everybuild.run.inputs import library_names
from everybuild.run.steps import Seen, Step, Steps
from everybuild.store import Finished
from everybuild.toolchains import Toolbox
from everybuild.toolchains.arguments import is_archiver
from everybuild.toolchains.flags import link_options

_NEEDED = "needed"
"""The directory in which a linker finds the shared libraries that its inputs need, by their sonames."""
_SYSTEM_FOLDERS = ("/usr/local/lib", "/usr/local/lib64", "/usr/lib", "/usr/lib64")


def link(job: Job, inputs: Sequence[Outcome], toolbox: Toolbox, steps: Steps, places: Places) -> Outcome:
    command = job.command
    toolchain = toolbox.toolchain(command.toolkit)
    env = toolbox.env(toolchain, command.linker)
    given = {name: digest for outcome in inputs for name, digest in outcome.products.items()}
    needed = {name: digest for name, digest in given.items() if name.startswith(f"{_NEEDED}/")}
    archives = is_archiver(command.argv[0])
    argv = command.argv
    if not archives:
        argv += ("-Xlinker", "--trace", *(("-Xlinker", f"-rpath-link={WORK}/{_NEEDED}") if needed else ()))
    linkers = re.findall(r"-fuse-ld=(\w+)", " ".join(argv))
    tools = [places.expand(argv[0]), toolchain.cxx, "ld", *(f"ld.{linker}" for linker in linkers)]
    cwd = places.expand(command.cwd)

    def look(done: Finished, places: Places) -> Seen:
        said = done.stdout.decode(errors="replace").splitlines()
        traced = {line: re.sub(r"^trace: |\(.*\)$", "", line) for line in said}
        traced = {line: path for line, path in traced.items() if os.path.isfile(os.path.join(cwd, path))}
        output = "\n".join([*(line for line in said if line not in traced and line[:1] not in "/("), done.stderr])
        scratch = os.path.dirname(places.paths[WORK])
        read = [places.conceal_path(path) for path in traced.values() if not path.startswith(scratch)]
        words = [part for word in argv for part in re.split("[,=@]", word) if part and not part.startswith(("-", WORK))]
        read += [word for word in words[1:] if os.path.isfile(os.path.join(cwd, places.expand(word)))]
        folders = [*_search_folders(argv, env), *map(os.path.dirname, read), *_SYSTEM_FOLDERS]
        names = [*library_names(argv), *(re.sub(r"\.a$", ".so", os.path.basename(path)) for path in read)]
        names += map(os.path.basename, read)
        # lld does not trace an archive from which it took nothing, and that may be just what is wrong.
        candidates = (f"{folder}/{name}" for folder in dict.fromkeys(folders) for name in library_names(argv))
        read += [path for path in candidates if os.path.isfile(os.path.join(cwd, places.expand(path)))]
        return Seen(steps.observer.observe(read, folders, names, places, cwd, False), output=output)

    ingredients = {
        "argv": argv,
        "tools": [toolbox.identities.of_tool(tool, env) for tool in tools],
        "toolchain": toolbox.identities.of_toolchain(toolchain),
        "env": sorted(toolbox.variables(toolchain).items()),
    }
    folder = {f"{os.path.dirname(job.output) or '.'}/.keep": steps.store.add_blob(b"")}
    step = Step(argv, command.cwd, env, places, ingredients, given | folder, look, job.output.__eq__, not archives)
    result = steps.result(step)
    if result.code:
        tool = f"ld.{linkers[-1]}" if linkers else "ld"
        return Outcome("failed", (Failure(Phase.LINK, tool, result.output, command.cwd),), seconds=result.seconds)
    products = result.products | needed
    if (soname := re.search(r"-soname[,=](\S+)", " ".join(argv))) and job.output in products:
        products[f"{_NEEDED}/{os.path.basename(soname[1])}"] = products[job.output]
    return Outcome("built", products=products, seconds=result.seconds)


def _search_folders(argv: Sequence[str], env: dict[str, str]) -> list[str]:
    folders = [*link_options(argv, "-L"), *env.get("LIBRARY_PATH", "").split(":")]
    return [folder for folder in folders if folder and WORK not in folder]
