"""Install micromamba from conda-forge into the given folder, using only py-rattler."""

import asyncio
import os
import sys

import rattler


async def install_micromamba(prefix: str) -> None:
    packages = await rattler.solve(
        ["conda-forge"], ["micromamba>=2"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_micromamba(sys.argv[1]))
    # rattler's threads can crash an interpreter that is shutting down (pyo3-async-runtimes#40).
    os._exit(0)
