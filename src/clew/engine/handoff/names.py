"""The working set: paths and symbols that the work keeps coming back to. They outlive the text around them.

A name is enough to grep for, to recall, or to spell rightly, and costs a hundredth of the output it stood in.
"""

import re
import string
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from clew.engine.events import Message, Reply
from clew.engine.quoting import strings_in
from clew.engine.size.counting import Count

_WORD = string.ascii_letters + string.digits + "_"
_IN_WORDS = bytes(byte if chr(byte) in _WORD else 32 for byte in range(256))
_IN_PATHS = bytes(byte if chr(byte) in f"{_WORD}./-" else 32 for byte in range(256))
_PATH = re.compile(r"([\w./-]*\w\.[a-z]{1,5})\.*")
_CAMEL_CASE = re.compile("[a-z][A-Z]")
_TOKEN_LENGTHS = range(4, 201)
_SYMBOL_LENGTHS = range(6, 61)
_PATH_PARTS = 3  # of a path outside the session's directory: enough for Glob to find it
_SCANNED_CHARACTERS = 80_000

_IN_USE = 2
"""How many messages must hold a name. One call whose input holds it counts for that many."""
_DECAY = 0.5  # per compaction
_KEPT = 1_000

_LISTED = "Names in use: "


class Names:
    """Finds the names in texts, and reads each text only once. Make a new one for each rewrite."""

    def __init__(self, start: str) -> None:
        """`start` is the session's own directory, which paths are given relative to."""
        self._start = start
        self._found: dict[str, set[str]] = {}

    def in_text(self, text: str) -> set[str]:
        """File names, paths, and snake_case and camelCase words."""
        if text not in self._found:
            self._found[text] = self._scan(text[:_SCANNED_CHARACTERS])
        return self._found[text]

    def in_messages(self, messages: Iterable[Message]) -> set[str]:
        return set[str]().union(*(self.in_text(each.text) | self._in_calls(each) for each in messages))

    def working_set(self, earlier: Mapping[str, float], history: Sequence[Message]) -> dict[str, float]:
        """Scores, the highest first. A name counts once a message, so that no large file can take over."""
        uses: Counter[str] = Counter()
        for message in reversed(history):
            uses.update(sorted(self.in_text(message.text)))
            uses.update(sorted(self._in_calls(message)) * _IN_USE)
        scores = {name: float(times) for name, times in uses.items() if times >= _IN_USE or name in earlier}
        for name, score in earlier.items():
            scores[name] = scores.get(name, 0) + score * _DECAY
        return dict(sorted(scores.items(), key=lambda item: -item[1])[:_KEPT])

    def otherwise_lost(
        self, names: Iterable[str], staying: Iterable[Message], limit: int, count: Count
    ) -> list[str]:
        """Of the names that no staying message holds, the first that fit in `limit` tokens."""
        in_view, lost = self.in_messages(staying), []
        for name in names:
            if name not in in_view:
                limit -= count(f" {name}")
                if limit < 0:
                    break
                lost.append(name)
        return lost

    def _in_calls(self, message: Message) -> set[str]:
        calls = message.calls if isinstance(message, Reply) else ()
        return set[str]().union(*(self.in_text(text) for call in calls for text in strings_in(call.input)))

    def _scan(self, text: str) -> set[str]:
        tokens = {token for token in _split(text, _IN_PATHS) if len(token) in _TOKEN_LENGTHS}
        paths = {token: found[1] for token in tokens if "." in token and (found := _PATH.fullmatch(token))}
        symbols = {
            word
            for word in _split(" ".join(tokens.difference(paths)), _IN_WORDS)
            if len(word) in _SYMBOL_LENGTHS
            and ("_" in word.strip("_") or (not word.islower() and _CAMEL_CASE.search(word)))
        }
        return symbols.union(map(self._shortened, paths.values()))

    def _shortened(self, path: str) -> str:
        if self._start and path.startswith(f"{self._start}/"):
            return path.removeprefix(f"{self._start}/")
        return "/".join(path.split("/")[-_PATH_PARTS:]).lstrip("/") if path.startswith("/") else path


def _split(text: str, kept: bytes) -> set[str]:
    """`kept` turns every other byte into a space, which is much quicker than a pattern."""
    return set(text.encode("ascii", "replace").translate(kept).decode().split())


def listed(names: Sequence[str]) -> str:
    return _LISTED + " ".join(names) if names else ""


def without_lists(text: str) -> str:
    """A name in such a list says nothing of what stood around it, so it does not count as being in view."""
    return re.sub(rf"{_LISTED}[\w./ -]*", "", text)
