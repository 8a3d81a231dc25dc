"""`everybuild check`."""

from argparse import Namespace
from pathlib import Path

from everybuild.api import check
from everybuild.api.roots import project_root
from everybuild.cli import INTERRUPTED
from everybuild.cli.answer import deliver
from everybuild.cli.options import space_options, work_options
from everybuild.cli.progress import Reporter
from everybuild.report.text import report_text


def run(arguments: Namespace, reporter: Reporter) -> int:
    root, parts = project_root(arguments.paths, arguments.config)
    if parts and root != Path.cwd() and root.is_relative_to(Path.cwd()):
        reporter.notice(f"the project is {root.relative_to(Path.cwd())}: the paths and commands below start from there")
    report = check(
        *arguments.paths,
        since=arguments.since,
        shard=arguments.shard,
        cluster=arguments.cluster,
        dry_run=arguments.dry_run,
        classes=not arguments.no_classes,
        baseline=arguments.baseline,
        write_baseline=arguments.write_baseline,
        html=arguments.html,
        **work_options(arguments),
        **space_options(arguments, reporter),
    )
    deliver(arguments, reporter, report, lambda style: report_text(report, root, style), root)
    if report.stopped == "interrupt":
        return INTERRUPTED
    return report.exit_code(arguments.require_complete and not arguments.dry_run)
