"""Runs a command with no output, and prints when it started and ended, its peak bytes and its status.

A child's peak counts its parent's memory at the moment of the spawn, so the parent must be this small.
"""

import os
import sys
import time

silenced = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
started = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=silenced)
_, status, usage = os.wait4(child, 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(started, time.perf_counter(), peak, os.waitstatus_to_exitcode(status))
