"""Install the linters of GitHub workflows from conda-forge into the given folder."""

import asyncio
import sys

import rattler


async def install(folder):
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["actionlint", "shellcheck"], virtual_packages=machine)
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(sys.argv[1]))
