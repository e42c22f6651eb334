import os

import pytest

from clew.providers.local.cpus import allowed_cpus
from support.sessions import write


@pytest.mark.parametrize(
    ("affinity", "quota", "threads"),
    [
        (range(8), "max 100000", None),
        (range(8), "800000 100000", None),
        ([0], "max 100000", 1),
        ([0, 1, 2], "max 100000", 2),
        (range(8), "150000 100000", 2),
        (range(8), "600000 100000", 4),
    ],
)
def test_threads_keep_to_the_cores_that_the_process_may_use(scratch, monkeypatch, affinity, quota, threads):
    """On a machine with four cores, each of two hardware threads."""
    siblings = "devices/system/cpu/cpu{}/topology/thread_siblings_list"
    write(scratch, {siblings.format(cpu): f"{cpu & 6}-{cpu | 1}" for cpu in range(8)})
    write(scratch, {"fs/cgroup/cpu.max": quota})
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(affinity), raising=False)

    assert allowed_cpus(scratch) == threads
