"""The share of the processor that Linux control groups allow, as in a container or a service."""

import math
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """Return the least quota of this process's group and those above it, in whole cores."""
    quotas = [math.inf]
    with suppress(OSError):  # other systems have no such file
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            # Version 1 of the interface names its controllers, and version 2 does not.
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            for group in (own := PurePosixPath(name.lstrip("/")), *own.parents):
                folder = root / "sys/fs/cgroup" / controllers / group
                with suppress(OSError):  # a container sees only some of them
                    quota, period = " ".join((folder / f).read_text() for f in files).split()
                    if quota.isdigit():
                        quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas)
