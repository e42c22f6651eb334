"""What a command's output says of its own outcome. Read on arrival, because the output may be cleared."""

import re
from collections.abc import Sequence

from msgspec import Struct

# All are matched against lower case.
_COUNT = (
    r"\b(\d{1,6}) (?:tests?|pass\w*|examples?|specs?|runs|total)\b|(?:pass(?:ed)?:?|tests run:) (\d{1,6})\b"
)
# These read all of every check's output. `re` skips quickly to a pattern's first character, but tries an
# alternation or a `\b` at every place. So each is a pattern of its own, and looks back for a word's start.
_START = r"(?<!\w.)"
_SOME, _NONE = rf"[1-9]{_START}\d{{0,5}}", f"0{_START}"
_EXITS = (rf"e{_START}xit(?: code| status)?[ =:]{{1,3}}", rf"r{_START}c[ =:]{{1,3}}")
_FINDINGS = r"(?:\w+ )?(?:issues|errors|problems|offenses|fixes)"
_PASSED = (
    f"{_SOME} (?:tests? )?pass",
    f"{_NONE} fail",
    r"\n(?:ok\b|pass\b|--- pass|\(pass\))",
    "tests? passed",
)
_FAILED = (f"{_SOME} (?:tests? )?fail", r"\n(?:fail(?:ed)?\b|--- fail|\(fail\)|not ok|panic:)")
_CLEAN = (
    *(f"{none} {_FINDINGS}" for none in (f"n{_START}o", _NONE)),
    *(rf"{exit}0\b" for exit in (*_EXITS, rf"s{_START}tatus[ =:]{{1,3}}")),
    *("checks passed", "succe(?:ss|eded)", "built in"),
)
_ERRORS = (
    rf"{_SOME} (?:error|issue|problem)s?\b",
    r"error(?<!\werror)(?::|\[| ts\d)",
    r"\.\w{1,4}:\d+:\d+: ",
    "build failed",
    *(f"{exit}[1-9]" for exit in _EXITS),
)
_MOST_COUNTS = 40


class Tally(Struct, frozen=True, omit_defaults=True):
    tests: bool | None = None
    """Whether they passed, if it says."""
    others: bool | None = None
    """The same for a build, a linter or a type checker."""


def tally(output: str) -> Tally:
    text = f"\n{output.lower()}"
    return Tally(_verdict(text, _PASSED, _FAILED), _verdict(text, _CLEAN, _ERRORS))


def counts(output: str) -> list[int]:
    """The numbers of tests that it gives, and the sum of those that passed, as a reader might add them up."""
    found = [(int(one[1] or one[2]), "pass" in one[0]) for one in re.finditer(_COUNT, output.lower())]
    passed = sum(number for number, passing in found if passing)
    numbers = [number for number, _ in found[-_MOST_COUNTS:]]
    return [*numbers, passed] if passed else numbers


def _verdict(text: str, good: Sequence[str], bad: Sequence[str]) -> bool | None:
    if any(re.search(pattern, text) for pattern in bad):
        return False
    return True if any(re.search(pattern, text) for pattern in good) else None
