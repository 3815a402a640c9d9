"""How many cores this process may really use."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator


def default_threads() -> int:
    """The usable cores, capped by `OMP_NUM_THREADS`, through which joblib and job schedulers share a machine out."""
    with contextlib.suppress(ValueError):  # as in OpenMP, a value that is no positive number sets no limit
        # A list gives a count for each level of nesting, outermost first.
        if (limit := int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0])) > 0:
            return min(limit, usable_cores())
    return usable_cores()


def usable_cores(root: str | os.PathLike[str] = "/") -> int:
    """The cores in the affinity mask, or fewer under a container's CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([allowed, *_quotas(os.fspath(root))]))


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def _quotas(root: str) -> Iterator[int]:
    """The quota, in cores, of each control group that holds this process and has one."""
    groups = os.path.join(root, "proc/self/cgroup")  # pathlib would add milliseconds to the first call
    for line in _read(groups).splitlines() if os.path.exists(groups) else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        names = [part for part in name.split("/") if part]
        for depth in range(len(names) + 1):
            folder = os.path.join(root, "sys/fs/cgroup", controllers, *names[:depth])
            with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
                quota, period = map(int, " ".join(_read(os.path.join(folder, file)) for file in files).split())
                if quota > 0:
                    yield math.ceil(quota / period)
