"""How many threads llama.cpp may run. Its own default counts every core of the machine, allowed or not."""

import math
import os
from contextlib import suppress
from pathlib import Path


def allowed_cpus(system: Path = Path("/sys")) -> int | None:
    """The cores that `taskset`, a cpuset or a container's quota leaves. None where nothing is withheld."""
    if not hasattr(os, "sched_getaffinity"):
        return None
    allowed = os.sched_getaffinity(0)
    quota = _quota(system)
    if min(len(allowed), quota) >= (os.cpu_count() or 1):
        return None
    return int(min(len({_core_of(cpu, system) for cpu in allowed}), quota))


def _core_of(cpu: int, system: Path) -> str:
    """Two hardware threads of one core are no quicker than one."""
    try:
        return (system / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)


def _quota(system: Path) -> float:
    """In CPUs, as `docker run --cpus` sets it. The file says `max` where there is none."""
    with suppress(OSError, ValueError):
        time, period = map(int, (system / "fs/cgroup/cpu.max").read_text().split())
        return math.ceil(time / period)
    return math.inf
