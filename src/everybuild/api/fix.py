"""`everybuild.fix`."""

from typing import Unpack, get_args

from everybuild.api.roots import project_root
from everybuild.engine.cancellation import Cancellation
from everybuild.engine.options import Options, WorkOptions
from everybuild.engine.session import open_session
from everybuild.errors import EverybuildError, suggestion
from everybuild.fix.draft import diff_of, write
from everybuild.fix.search import FixSearch
from everybuild.fix.verify import CopyVerifier
from everybuild.model import Work
from everybuild.model.repair import Repair
from everybuild.model.report import Depth
from everybuild.report.output import StrPath

_DEPTHS = [depth for depth in get_args(Depth) if depth != "predict"]


def fix(*paths: StrPath, apply: bool = False, partial: bool = False, **keywords: Unpack[WorkOptions]) -> Repair:
    """Find a patch that fixes a project's findings, and verify it with the compilers on a copy.

    With `apply`, write it, if it is fully verified and leaves no finding; with `partial` too, even if it leaves some.
    The other arguments are those of `check`. A file that cannot be written, or changed meanwhile, raises
    `EverybuildError`, and then no file is changed.
    """
    if (depth := keywords.get("depth", "cover")) not in _DEPTHS:
        raise EverybuildError(f"a patch cannot be verified at depth `{depth}`; {suggestion(str(depth), _DEPTHS)}")
    if partial and not apply:
        raise EverybuildError("--partial says what --apply may write: give both, or neither")
    options, search = Options.of(keywords, WorkOptions), None
    root, parts = project_root(paths, options.config)
    with Cancellation(options) as cancellation:
        cancellation.start_budget()
        verifier = CopyVerifier(open_session(root, options, cancellation), options, parts, cancellation)
        with verifier.cleanup:
            (search := FixSearch(verifier, verifier.first())).run()
    if not search:  # the work was stopped before the project was read
        work = Work.none(cancellation.seconds)
        return Repair(depth=depth, configurations=0, complete=False, stopped=cancellation.stopped, work=work)
    patch = diff_of(search.state.draft)
    withheld = _why_not(search, partial, bool(cancellation.stopped)) if patch and apply else ""
    if applied := bool(patch and apply and not withheld):
        write(search.state.draft)
    report = search.state.report
    return Repair(
        depth=depth,
        configurations=report.configurations,
        complete=not cancellation.stopped and not report.unchecked,
        stopped=cancellation.stopped,
        patch=patch.decode("utf-8", "surrogateescape"),
        applied=applied,
        withheld=withheld,
        fixes=tuple(search.fixes),
        unfixed=tuple(search.unfixed),
        unchecked=report.unchecked,
        work=verifier.work(cancellation.seconds),
    )


def _why_not(search: FixSearch, partial: bool, stopped: bool) -> str:
    if stopped:
        return "the work was stopped"
    if any(fix.verified != "fully" for fix in search.fixes):
        return "it is only partly verified"
    return "it leaves findings, and --partial was not given" if search.unfixed and not partial else ""
