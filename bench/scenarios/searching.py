"""The start, Grep and Glob in a large repository. Each search is beside `rg`, if that is installed."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench.harness.corpus import Corpus
from bench.harness.report import Row
from bench.harness.runs import AGENT, Site, in_turn, repeats, repository
from support.server import Reply, call
from support.sessions import write

_RG = ("rg", "--no-config", "--hidden", "-g!.git")
_BY_AGE = ("--files", "--sortr=modified")
_DENY = "--disallowed-tools=Read(.env)"
_RARE = r"class \w+Action"


@dataclass(frozen=True)
class _Search:
    name: str
    step: Reply
    rg_options: tuple[str, ...]
    times: float | None = 1.2
    """The target. There is none where `rg` gives less of an answer."""
    flags: tuple[str, ...] = ()


_COMMON_GREP, _RARE_GLOB = call("Grep", pattern="self"), call("Glob", pattern="**/*.md")
_SEARCHES = (
    _Search("Grep that matches a few files", call("Grep", pattern=_RARE), ("-c", _RARE)),
    _Search("Grep that matches most", _COMMON_GREP, ("-c", "self")),
    _Search("The same, under a rule that denies a file", _COMMON_GREP, ("-c", "self"), flags=(_DENY,)),
    _Search("Glob that matches 99%", call("Glob", pattern="**/*.py"), (*_BY_AGE, "-g*.py")),
    _Search("Glob that matches 1%", _RARE_GLOB, (*_BY_AGE, "-g*.md")),
    _Search("The same, beside an rg that does not sort", _RARE_GLOB, ("--files", "-g*.md"), times=None),
)


def _fill(site: Site, count: int) -> None:
    """Links to a thousand texts, or else the disk would be busy with them for minutes."""
    corpus, store = Corpus(), site.project.parent / "texts"
    write(store, {str(number): corpus.take(40) for number in range(1000)})
    for number in range(count):
        folder = site.project / f"packages/group_{number // 2000}/part_{number // 20}"
        if number % 20 == 0:
            folder.mkdir(parents=True)
        os.link(f"{store}/{number % 1000}", f"{folder}/unit_{number}.{'py' if number % 100 else 'md'}")
    site.commit()


def _timed(site: Site, search: _Search, quick: bool) -> Row:
    ours, theirs = [], []
    for _ in repeats(quick):
        # The first search of a process loads a library, so the second is timed.
        run = site.run((*AGENT, *search.flags), [call("Glob", pattern="README"), search.step])
        ours.append(run.step_ms[1])
        if shutil.which("rg"):
            theirs.append(site.launch((*_RG, *search.rg_options, ".")).ms)
    if not theirs:
        return Row(search.name, median(ours), "ms")
    return Row(search.name, median(ours), "ms", median(theirs), times=search.times)


def large_repository(quick: bool) -> Iterator[Row]:
    count = 1_000 if quick else 100_000
    with repository() as empty, repository() as full:
        _fill(full, count)
        rounds = in_turn(quick, partial(full.run, AGENT), partial(empty.run, AGENT))
        start, beside = (median(run.start_ms for run in runs) for runs in rounds)
        yield Row(f"Start among {count:,} files", start, "ms", beside, times=1.5)
        for search in _SEARCHES:
            yield _timed(full, search, quick)
