"""Find the options that make a project build its GPU code."""

import re
from collections.abc import Iterator, Set

from everybuild.buildsystems.backend import Configured, Option, Request
from everybuild.buildsystems.conventions import OFF, ONLY_ONE_PART, OPTIONAL_PART, VENDOR_WORDS
from everybuild.buildsystems.gpu import gpu_edges
from everybuild.model import OmittedOption
from everybuild.model.places import GPU_COMPILERS
from everybuild.project.choices import Choices
from everybuild.project.configures import Configures

_MOST_TRIED = 4


def _names_vendor(word: str, family: str) -> bool:
    return bool(re.search(rf"(?i)(?:^|[_-])(?:{VENDOR_WORDS[family]}|GPU)(?:_(?:BACKEND|SUPPORT|ENABLED?))?$", word))


def chooses_vendor(option: Option) -> bool:
    words = option.values if len(option.values) > 2 or not any(map(OFF.fullmatch, option.values)) else [option.name]
    return not option.is_list and any(_names_vendor(word, family) for word in words for family in VENDOR_WORDS)


def turns_on(name: str, value: str, family: str) -> bool:
    """Whether this value of an option names one vendor, and not the other."""
    word = value if any(_names_vendor(value, each) for each in VENDOR_WORDS) else "" if OFF.fullmatch(value) else name
    return [each for each in VENDOR_WORDS if _names_vendor(word, each)] == [family]


def builds_gpu_code(configured: Configured, family: str) -> bool:
    """Whether the default goal does."""
    return any(not edge.on_demand for edge in gpu_edges(configured, family))


def _has_kernels(configured: Configured) -> bool:
    own = (edge for edge in configured.edges if edge.source and not edge.on_demand and not edge.is_consumer)
    return any(edge.argv[0] in GPU_COMPILERS for edge in own)


def _spelled(options: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in options.items())


def turn_on(configures: Configures, request: Request) -> None:
    """Find the option or preset without which the project builds no code for this vendor."""
    if (family := request.toolkit.platform) in configures.switched:
        return
    asked = Choices(configures, request).made() if configures.ask(request).stop else {}
    extras = asked | _without_extras(configures, request.with_options(asked))
    plain = configures.ask(request := request.with_options(extras))
    is_on, chosen, title = builds_gpu_code(plain, family), dict[str, str](), ""
    is_host_only = is_on and family == "cuda" and not _has_kernels(plain)  # all files may get the toolkit's -I
    if not is_on or is_host_only or family == "rocm":  # hipcc compiles all C++ as GPU code, so that shows nothing
        for options, preset in _ways_on(plain, family, is_on, configures.taken):
            tried = configures.ask(request.with_options(options))
            if _has_kernels(tried) if is_host_only else builds_gpu_code(tried, family) and tried.edges != plain.edges:
                chosen, title = options, preset and f"the preset {preset}: "
                break
            if tried.stop and not plain.stop and not chosen and not preset and not is_host_only:
                chosen = options  # the user must be told why the GPU code does not configure
    configures.switched[family] = extras | chosen
    if chosen := asked | chosen:
        configures.notes[family, "switch"] = f"the {family} back end is turned on with {title}{_spelled(chosen)}"


def _without_extras(configures: Configures, request: Request) -> dict[str, str]:
    """The options that leave out tests or other parts, if only those parts need a missing dependency."""
    plain = configures.ask(request)
    if not plain.stop or plain.stop.blame != "machine":
        return {}
    switches = [option for option in plain.options if option.name not in configures.taken and len(option.values) == 2]
    off = {o.name: o.values[1] for o in switches if OPTIONAL_PART.search(o.name) and OFF.fullmatch(o.values[1])}
    only = [{o.name: o.values[1]} for o in switches if ONLY_ONE_PART.search(o.name) and OFF.fullmatch(o.values[0])]
    for extras in filter(None, [off, *only[:_MOST_TRIED]]):
        if configures.ask(request.with_options(extras)).edges:
            for name in list(extras)[:_MOST_TRIED]:  # examples often do not need the dependencies of tests
                fewer = {other: value for other, value in extras.items() if other != name}
                extras = fewer if fewer and configures.ask(request.with_options(fewer)).edges else extras
            why = configures.why_stopped(plain.stop)
            configures.omitted += [OmittedOption(name, why, lacks_package=True) for name in extras]
            return extras
    return {}


def _ways_on(plain: Configured, family: str, is_on: bool, taken: Set[str]) -> Iterator[tuple[dict[str, str], str]]:
    """Sets of options that may turn on this vendor's code, each with the name of its preset, if it is one."""
    other = next(name for name in VENDOR_WORDS if name != family)
    options = [option for option in plain.options if chooses_vendor(option)]
    if any(option.name in taken for option in options):
        return
    others = (o for o in options if _names_vendor(o.name, other) and not _names_vendor(o.name, family))
    others_off = {o.name: o.values[1] for o in others if len(o.values) == 2 and OFF.fullmatch(o.values[1])}
    ways = []
    for option in sorted(options, key=lambda option: ("GPU" in option.name.upper(), len(option.name))):
        is_off = _names_vendor(option.name, family) and OFF.fullmatch(option.values[0])
        values = [value for value in option.values[1:] if is_off or _names_vendor(value, family)]
        ways += [{option.name: value} for value in values[:1]]
    yield from ((others_off | way, "") for way in ways[:_MOST_TRIED])
    if len(ways) > 1:
        yield others_off | {name: value for way in ways[::-1] for name, value in way.items()}, ""
    for name in sorted(plain.presets, key=lambda name: not re.search(VENDOR_WORDS[family], name.upper()))[:_MOST_TRIED]:
        if not is_on and (way := {key: value for key, value in plain.presets[name].items() if key not in taken}):
            yield way, name
