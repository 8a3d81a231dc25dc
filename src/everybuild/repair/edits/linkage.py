"""Give a definition that several units get a linkage which allows that."""

from collections.abc import Iterator

from everybuild.outline import Declaration
from everybuild.repair.faults import Fault, Site
from everybuild.repair.records import Candidate, Rank, together
from everybuild.repair.specifiers import with_specifier

KINDS = ("duplicate-symbol",)


def candidates(fault: Fault) -> Iterator[Candidate]:
    options = [found for site in fault.sites if (found := list(_options(fault, site)))]
    for choice in range(max(map(len, options), default=0)):
        yield together(found[min(choice, len(found) - 1)] for found in options)


def _options(fault: Fault, site: Site) -> Iterator[Candidate]:
    named = fault.declarations(site.subject)
    if not (own := next((d for place, d in named if (place.file, place.line) == (site.file, site.line)), None)):
        return
    alike = [(place, d) for place, d in named if (d.parameters, d.scope.names) == (own.parameters, own.scope.names)]
    prototypes = [place for place, d in alike if not d.defines]
    # Two sources that define a public name disagree on whose it is.
    if fault.is_source(site.file) and any(place.file is not site.file for place in prototypes):
        return
    for word in _words(own, fault.is_source(site.file)):
        places = [site, *prototypes] if word != "inline" else [site]
        edits = [with_specifier(fault, place, word, "extern" if word == "static" else "") for place in places]
        is_copied = word == "static" and own.sort == "variable"
        review = (f"each unit now has its own {own.name}",) * is_copied
        if all(edits):
            summary = f"declare {own.name} `{word}` at {site}"
            yield Candidate(summary, tuple(filter(None, edits)), Rank.LEAVES_OUT if is_copied else Rank.KEEPS, review)


def _words(declaration: Declaration, in_source: bool) -> list[str]:
    """nvcc warns of an inline kernel. A template kernel draws no warning where it is unused, as a static one does."""
    local = ["static"] * (not declaration.scope.c_linkage and declaration.template is None)
    if in_source:
        return local
    if "__global__" in declaration.specifiers:
        return [*local, *["template <typename = void>"] * bool(local)]
    return ["inline", *local]
