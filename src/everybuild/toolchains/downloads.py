"""Say in one line what a run is about to download, before the first of several downloads starts."""

import re
from collections.abc import Sequence
from contextlib import suppress

from everybuild.errors import Unavailable
from everybuild.model import Events
from everybuild.space import ToolchainId
from everybuild.toolchains import cuda_wheels
from everybuild.toolchains.conda import Records, megabytes_of
from everybuild.toolchains.hosts import Host
from everybuild.toolchains.toolbox import Toolbox, vendor_of

_GCC_BELOW = re.compile(r"gcc_impl\S* \S*<(\d+)")


def announce_downloads(toolbox: Toolbox, toolkits: Sequence[ToolchainId], events: Events, with_hosts: bool) -> None:
    """The toolkits, and perhaps the newest gcc of each. Libraries add little."""
    installer, present = toolbox.installer, toolbox.at_hand("cuda")
    missing = [key for key in toolkits if key.platform == "cuda" and key not in present and not toolbox.is_given(key)]
    if installer.offline or not missing:
        return
    with installer.asking():
        records: Records = []
        megabytes, majors = 0.0, set[int]()
        for key in missing:
            if toolbox.comes_as_wheels(key):
                size, newest_gcc = cuda_wheels.preview(key)
                megabytes, majors = megabytes + size, majors | {newest_gcc}
            elif packages := vendor_of(key).packages(key.version):
                records += (own := installer.solve(packages))
                limits = " ".join(spec for record in own for spec in (*record.depends, *record.constrains))
                majors.update(sorted(int(major) - 1 for major in _GCC_BELOW.findall(limits))[:1])
        for key in (key for key in toolkits if key.platform == "cuda" and key not in missing):
            with suppress(Unavailable):
                majors.update(filter(None, [toolbox.installation(key).newest_gcc]))
        hosts = [
            host
            for major in sorted(majors if with_hosts else ())
            if toolbox.hosts.needs_download(host := Host("gcc", major))
        ]
        solved = {host: own for host in hosts if (own := installer.solve(host.packages))}
        records += (record for own in solved.values() for record in own)
        megabytes += megabytes_of(list({record.url: record for record in records}.values()))
        if megabytes:
            tools = ", ".join(map(str, [*missing, *solved]))
            events.notice(f"This run downloads about {megabytes:.0f} MB of compilers, which later runs reuse: {tools}")
