"""All that `make bench` measures.

A scenario gives the rows of one table. It runs its contenders in turn, so that a busy moment falls on all
alike. With `quick` it runs once and at a small size, only to show that it works.
"""

import gc
import sys
import time

from bench.harness.report import Across, Row
from bench.scenarios import drawing, importing, library, matrix, media, scale, searching, steps, terminal

SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        steps.start,
        steps.long_session,
        steps.waiting,
        steps.rewrites,
        terminal.typing,
        matrix.matrix,
        library.library,
        scale.marathon,
        scale.large_session,
        scale.old_sessions,
        scale.flood,
        media.media,
        searching.large_repository,
        scale.furnished,
        scale.fanout,
        terminal.prompt_start,
        terminal.completing,
        drawing.drawing,
        importing.importing,
    )
}


def measure(name: str, quick: bool) -> tuple[list[Row | Across], float]:
    """The rows, and the seconds that it took to get them."""
    gc.disable()
    sys.setswitchinterval(0.0001)  # or checking a background request would hold up the timing of another
    began = time.perf_counter()
    return list(SCENARIOS[name](quick)), time.perf_counter() - began
