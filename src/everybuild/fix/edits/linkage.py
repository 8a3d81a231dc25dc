"""Change the linkage of a definition that several translation units compile, so that they can be linked together."""

from collections.abc import Iterator

from everybuild.fix.effects import expanded
from everybuild.fix.faults import EditSite, Fault
from everybuild.fix.records import Candidate, Edit, together
from everybuild.fix.statements import Code, code_at, with_specifier
from everybuild.outline import Declaration
from everybuild.outline.records import ON_THE_DEVICE

KINDS = ("duplicate-symbol",)


def candidates(fault: Fault) -> Iterator[Candidate]:
    options = [found for site in fault.sites if (found := list(_options(fault, site)))]
    for choice in range(max(map(len, options), default=0)):
        yield together(found[min(choice, len(found) - 1)] for found in options)


def _options(fault: Fault, site: EditSite) -> Iterator[Candidate]:
    named = fault.declarations(site.subject)
    if not (own := next((d for place, d in named if (place.file, place.line) == (site.file, site.line)), None)):
        return
    alike = [(place, d) for place, d in named if (d.parameters, d.scope.names) == (own.parameters, own.scope.names)]
    prototypes = [place for place, d in alike if not d.defines]
    # Two sources that define a public name disagree on whose it is.
    if fault.is_source(site.file) and any(place.file is not site.file for place in prototypes):
        return
    exported = f"{own.name} may no longer be exported: code that uses it must include its definition"
    private = f"each translation unit now has its own {own.name}, which is not exported"
    is_unique = sum(d.defines and (d.when & fault.fails).satisfiable() for _, d in alike) == 1
    for word in _words(own, fault.is_source(site.file), is_unique and _is_alike_in_all_units(fault, site)):
        places = [site, *prototypes] if word != "inline" else [site]
        edits = [with_specifier(fault, place, word, "extern" if word == "static" else "") for place in places]
        if all(edits):
            review = private if word == "static" else exported
            yield Candidate(f"declare {own.name} `{word}` at {site}", tuple(filter(None, edits)), review=(review,))
        if word == "inline" and own.sort == "variable" and own.specifiers & ON_THE_DEVICE:
            yield from _inline_when_linked(fault, site, own)


def _inline_when_linked(fault: Fault, site: EditSite, variable: Declaration) -> Iterator[Candidate]:
    """Add `inline` only for separable compilation: without it, nvcc rejects that, and each unit has its own copy."""
    code = code_at(fault, site, fault.fails)
    if not variable.is_template and (lines := code.lines(code.statement(site))):
        edit = Edit.before(site.name, lines.start, ["#ifdef __CUDACC_RDC__", "inline", "#endif"])
        review = f"with separable compilation, all translation units share one {variable.name}"
        summary = f"declare {variable.name} `inline` for separable compilation, at {site}"
        yield Candidate(summary, (edit,), review=(review,))


def _is_alike_in_all_units(fault: Fault, site: EditSite) -> bool:
    """Whether all units get the same definition. If it is inline, the linker keeps an arbitrary copy."""
    texts: set[tuple[str, ...]] = set()
    point = code_at(fault, site, fault.fails).point
    for view in (view for view in fault.context.views if (fault.within(view, site.block) & point).satisfiable()):
        code = Code(view, site.file, point, fault.draft)
        span = code.statement(site)
        texts.add(tuple(expanded(view, site, code.words(span), point)) if span else ())
    return len(texts) <= 1


def _has_state(declaration: Declaration) -> bool:
    """Whether it holds state, of which `static` would give each unit its own copy."""
    if declaration.sort == "variable":
        return not declaration.is_constant or bool(declaration.specifiers & ON_THE_DEVICE and not declaration.value)
    kept = (local for local in declaration.body.locals.values() if local.specifiers & {"static", "thread_local"})
    return any(not local.is_constant and "__shared__" not in local.specifiers for local in kept)


def _words(declaration: Declaration, in_source: bool, may_merge: bool) -> list[str]:
    """The specifiers to try. nvcc warns about an inline kernel and an unused static one, but not about a template."""
    is_plain = not declaration.scope.c_linkage and declaration.template is None
    local = ["static"] if is_plain and not declaration.scope.in_class and not _has_state(declaration) else []
    if in_source or not may_merge:
        return local
    if declaration.is_kernel:
        return [*local, "template <typename = void>"] if is_plain else local
    return ["inline", *local]
